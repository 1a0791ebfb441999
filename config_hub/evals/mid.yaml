# 160 string, list and dict problems, model-written. Each has a reference solution.
kind: code
samples: 5
max_new_tokens: 160
decontaminate: {text: [prompt], code: [code]}
data:
  rows:
    - task_id: mid/1
      prompt: Return text with every character except the last n replaced by an asterisk. If text has n or fewer characters, return it unchanged.
      code: |
        def mask_all_but_tail(text, n):
            hidden = max(len(text) - n, 0)
            return "*" * hidden + text[hidden:]
      test_list:
        - assert mask_all_but_tail("12345678", 3) == "*****678"
        - assert mask_all_but_tail("ab", 5) == "ab"
        - assert mask_all_but_tail("key", 0) == "***"
    - task_id: mid/2
      prompt: Return the first letter of each word of name in upper case, each followed by a period, with no spaces.
      code: |
        def dotted_initials(name):
            return "".join(word[0].upper() + "." for word in name.split())
      test_list:
        - assert dotted_initials("ada king byron") == "A.K.B."
        - assert dotted_initials("Plato") == "P."
        - assert dotted_initials("mary Shelley") == "M.S."
    - task_id: mid/3
      prompt: Return text unchanged if it has at most limit characters, and otherwise its first limit characters followed by three periods.
      code: |
        def clip_with_dots(text, limit):
            if len(text) <= limit:
                return text
            return text[:limit] + "..."
      test_list:
        - assert clip_with_dots("watermelon", 5) == "water..."
        - assert clip_with_dots("pear", 4) == "pear"
        - assert clip_with_dots("plum", 1) == "p..."
    - task_id: mid/4
      prompt: The string name holds two or more words. Return its last word, a comma and a space, then the other words separated by spaces.
      code: |
        def surname_comma_given(name):
            words = name.split()
            return words[-1] + ", " + " ".join(words[:-1])
      test_list:
        - assert surname_comma_given("Ana Maria Lopez") == "Lopez, Ana Maria"
        - assert surname_comma_given("Tom Reed") == "Reed, Tom"
        - assert surname_comma_given("A B C D") == "D, A B C"
    - task_id: mid/5
      prompt: Return the words of post that start with a hash sign, in order, without that first character.
      code: |
        def hashtag_topics(post):
            return [word[1:] for word in post.split() if word.startswith("#")]
      test_list:
        - 'assert hashtag_topics("off to #rome for #food") == ["rome", "food"]'
        - assert hashtag_topics("no tags") == []
        - assert hashtag_topics("#one a#b") == ["one"]
    - task_id: mid/6
      prompt: Return the part of address after its single @ sign, in lower case.
      code: |
        def mail_host_lowered(address):
            return address.split("@")[1].lower()
      test_list:
        - assert mail_host_lowered("Kim@Example.COM") == "example.com"
        - assert mail_host_lowered("a.b@mail.test") == "mail.test"
        - assert mail_host_lowered("x@HOME") == "home"
    - task_id: mid/7
      prompt: Return filename with the part after its last period replaced by ext. If it has no period, append a period and ext.
      code: |
        def with_new_suffix(filename, ext):
            return filename.rsplit(".", 1)[0] + "." + ext
      test_list:
        - assert with_new_suffix("notes.txt", "md") == "notes.md"
        - assert with_new_suffix("a.tar.gz", "xz") == "a.tar.xz"
        - assert with_new_suffix("README", "rst") == "README.rst"
    - task_id: mid/8
      prompt: Return text with its first character written once, its second twice, its third three times, and so on.
      code: |
        def stutter_by_place(text):
            return "".join(ch * i for i, ch in enumerate(text, 1))
      test_list:
        - assert stutter_by_place("abc") == "abbccc"
        - assert stutter_by_place("") == ""
        - assert stutter_by_place("x1y2") == "x11yyy2222"
    - task_id: mid/9
      prompt: Cut text from the left into pieces of n characters, the last possibly shorter, and return them joined by hyphens.
      code: |
        def dash_every_n(text, n):
            return "-".join(text[i:i + n] for i in range(0, len(text), n))
      test_list:
        - assert dash_every_n("abcdefgh", 3) == "abc-def-gh"
        - assert dash_every_n("1234", 2) == "12-34"
        - assert dash_every_n("hi", 5) == "hi"
    - task_id: mid/10
      prompt: Return text with each word that is in the list banned replaced by as many asterisks as it has characters. Words are separated by single spaces.
      code: |
        def star_banned_words(text, banned):
            return " ".join("*" * len(w) if w in banned else w for w in text.split())
      test_list:
        - assert star_banned_words("oh darn it", ["darn"]) == "oh **** it"
        - assert star_banned_words("cat catalog", ["cat"]) == "*** catalog"
        - assert star_banned_words("all fine", []) == "all fine"
    - task_id: mid/11
      prompt: Return word with every letter that is not in the list guesses replaced by an underscore.
      code: |
        def hangman_board(word, guesses):
            return "".join(ch if ch in guesses else "_" for ch in word)
      test_list:
        - assert hangman_board("banana", ["a", "b"]) == "ba_a_a"
        - assert hangman_board("sky", []) == "___"
        - assert hangman_board("noon", ["o", "n", "z"]) == "noon"
    - task_id: mid/12
      prompt: Return a list of the strings in lines, each preceded by its position counted from 1, a period and a space.
      code: |
        def prefix_line_numbers(lines):
            return [f"{i}. {line}" for i, line in enumerate(lines, 1)]
      test_list:
        - assert prefix_line_numbers(["mix", "bake"]) == ["1. mix", "2. bake"]
        - assert prefix_line_numbers([]) == []
        - assert prefix_line_numbers(["a", "a", "b"]) == ["1. a", "2. a", "3. b"]
    - task_id: mid/13
      prompt: Join the non-empty list of strings items with a comma and a space, except that the last two are joined by " and ". A single item is returned as it is.
      code: |
        def spoken_listing(items):
            if len(items) == 1:
                return items[0]
            return ", ".join(items[:-1]) + " and " + items[-1]
      test_list:
        - assert spoken_listing(["tea", "jam", "bread"]) == "tea, jam and bread"
        - assert spoken_listing(["tea"]) == "tea"
        - assert spoken_listing(["salt", "oil"]) == "salt and oil"
    - task_id: mid/14
      prompt: Return n, a space and noun as one string, with an s added to noun unless n is 1.
      code: |
        def quantity_phrase(n, noun):
            return f"{n} {noun}" + ("" if n == 1 else "s")
      test_list:
        - assert quantity_phrase(3, "cup") == "3 cups"
        - assert quantity_phrase(1, "egg") == "1 egg"
        - assert quantity_phrase(0, "file") == "0 files"
    - task_id: mid/15
      prompt: Return the whole number seconds as a string of minutes, a colon and two digits of seconds. The minutes are not padded and may exceed 59.
      code: |
        def stopwatch_label(seconds):
            return f"{seconds // 60}:{seconds % 60:02d}"
      test_list:
        - assert stopwatch_label(125) == "2:05"
        - assert stopwatch_label(59) == "0:59"
        - assert stopwatch_label(3600) == "60:00"
    - task_id: mid/16
      prompt: Return the number of minutes since midnight for clock, a 24-hour time written HH:MM.
      code: |
        def minutes_past_midnight(clock):
            hours, minutes = clock.split(":")
            return int(hours) * 60 + int(minutes)
      test_list:
        - assert minutes_past_midnight("02:30") == 150
        - assert minutes_past_midnight("00:07") == 7
        - assert minutes_past_midnight("23:00") == 1380
    - task_id: mid/17
      prompt: Return the non-negative integer cents as a price string with a dollar sign, the dollars, a period and two digits of cents.
      code: |
        def cents_as_price(cents):
            return f"${cents // 100}.{cents % 100:02d}"
      test_list:
        - assert cents_as_price(1250) == "$12.50"
        - assert cents_as_price(7) == "$0.07"
        - assert cents_as_price(300) == "$3.00"
    - task_id: mid/18
      prompt: The string line holds key=value pairs separated by semicolons. Return them as a dict of strings, which is empty if line is empty.
      code: |
        def settings_from_line(line):
            return dict(pair.split("=") for pair in line.split(";") if pair)
      test_list:
        - 'assert settings_from_line("mode=fast;n=2") == {"mode": "fast", "n": "2"}'
        - assert settings_from_line("") == {}
        - 'assert settings_from_line("a=b") == {"a": "b"}'
    - task_id: mid/19
      prompt: Return the entries of the dict params written as key=value, sorted by key and joined by ampersands.
      code: |
        def ordered_query_text(params):
            return "&".join(f"{key}={params[key]}" for key in sorted(params))
      test_list:
        - 'assert ordered_query_text({"q": "tea", "page": 2}) == "page=2&q=tea"'
        - assert ordered_query_text({}) == ""
        - 'assert ordered_query_text({"x": 1}) == "x=1"'
    - task_id: mid/20
      prompt: The string version holds three integers separated by periods. Return it with the last one increased by 1.
      code: |
        def bump_patch_level(version):
            major, minor, patch = version.split(".")
            return f"{major}.{minor}.{int(patch) + 1}"
      test_list:
        - assert bump_patch_level("1.4.2") == "1.4.3"
        - assert bump_patch_level("0.0.9") == "0.0.10"
        - assert bump_patch_level("2.10.19") == "2.10.20"
    - task_id: mid/21
      prompt: Return the highest version in tags, a non-empty list of strings of integers separated by periods, comparing the parts as numbers from left to right.
      code: |
        def newest_release_tag(tags):
            return max(tags, key=lambda tag: [int(p) for p in tag.split(".")])
      test_list:
        - assert newest_release_tag(["1.9", "1.10", "1.2"]) == "1.10"
        - assert newest_release_tag(["2.0.1", "2.0.0"]) == "2.0.1"
        - assert newest_release_tag(["9.5", "10.0"]) == "10.0"
    - task_id: mid/22
      prompt: The string spec holds page numbers and inclusive ranges like 2-4, separated by commas. Return the list of all the pages as integers, in the order given.
      code: |
        def pages_in_spec(spec):
            pages = []
            for part in spec.split(","):
                ends = part.split("-")
                pages.extend(range(int(ends[0]), int(ends[-1]) + 1))
            return pages
      test_list:
        - assert pages_in_spec("1,3-5") == [1, 3, 4, 5]
        - assert pages_in_spec("7") == [7]
        - assert pages_in_spec("9-11,2") == [9, 10, 11, 2]
    - task_id: mid/23
      prompt: Return the part of line before its first hash sign, or all of it if there is none, with trailing spaces removed.
      code: |
        def code_before_comment(line):
            return line.split("#")[0].rstrip()
      test_list:
        - 'assert code_before_comment("x = 1  # set x") == "x = 1"'
        - 'assert code_before_comment("# a # b") == ""'
        - assert code_before_comment("  go() ") == "  go()"
    - task_id: mid/24
      prompt: Return a list with the number of leading spaces of each string in lines.
      code: |
        def indent_widths(lines):
            return [len(line) - len(line.lstrip(" ")) for line in lines]
      test_list:
        - assert indent_widths(["a", "  b", "    c d"]) == [0, 2, 4]
        - assert indent_widths([" x  "]) == [1]
        - assert indent_widths(["", "   "]) == [0, 3]
    - task_id: mid/25
      prompt: Return the text typed by the string keys, in which each < deletes the last character typed so far, if there is one.
      code: |
        def apply_backspace_marks(keys):
            typed = ""
            for key in keys:
                typed = typed[:-1] if key == "<" else typed + key
            return typed
      test_list:
        - assert apply_backspace_marks("cax<t") == "cat"
        - assert apply_backspace_marks("<<hi") == "hi"
        - assert apply_backspace_marks("abc<<d") == "ad"
    - task_id: mid/26
      prompt: Return text with the characters at the indices in the list places turned to upper case.
      code: |
        def upper_at_places(text, places):
            return "".join(c.upper() if i in places else c for i, c in enumerate(text))
      test_list:
        - assert upper_at_places("python", [0, 3]) == "PytHon"
        - assert upper_at_places("abc", []) == "abc"
        - assert upper_at_places("aaa", [2, 1]) == "aAA"
    - task_id: mid/27
      prompt: Return the first letter of word, the number of letters between its first and last, and its last letter, as one string. A word of 3 or fewer letters is returned unchanged.
      code: |
        def squeeze_to_numeronym(word):
            if len(word) <= 3:
                return word
            return word[0] + str(len(word) - 2) + word[-1]
      test_list:
        - assert squeeze_to_numeronym("keyboard") == "k6d"
        - assert squeeze_to_numeronym("cat") == "cat"
        - assert squeeze_to_numeronym("lamp") == "l2p"
    - task_id: mid/28
      prompt: Return whether each string in words after the first begins with the last letter of the string before it.
      code: |
        def words_link_up(words):
            return all(a[-1] == b[0] for a, b in zip(words, words[1:]))
      test_list:
        - assert words_link_up(["cat", "tiger", "rat"]) == True
        - assert words_link_up(["dog", "goat", "ant"]) == False
        - assert words_link_up(["owl"]) == True
        - assert words_link_up(["ab", "ab"]) == False
    - task_id: mid/29
      prompt: Return whether word can be spelled from the letters of the string tiles, using each tile at most once.
      code: |
        def spellable_from_tiles(word, tiles):
            return all(word.count(ch) <= tiles.count(ch) for ch in word)
      test_list:
        - assert spellable_from_tiles("cab", "abcd") == True
        - assert spellable_from_tiles("book", "bokx") == False
        - assert spellable_from_tiles("noon", "onnoo") == True
        - assert spellable_from_tiles("z", "") == False
    - task_id: mid/30
      prompt: Return, in order, the strings in words that have the same length as pattern and match it, where a question mark in pattern stands for any one letter.
      code: |
        def crossword_candidates(pattern, words):
            return [
                w for w in words
                if len(w) == len(pattern) and all(p in ("?", c) for p, c in zip(pattern, w))
            ]
      test_list:
        - assert crossword_candidates("c?t", ["cat", "cot", "car"]) == ["cat", "cot"]
        - assert crossword_candidates("??", ["a", "to", "the"]) == ["to"]
        - assert crossword_candidates("b?", ["ab"]) == []
    - task_id: mid/31
      prompt: Return a string of done hash signs padded on the right with periods to width characters, enclosed in square brackets. done is at most width.
      code: |
        def text_progress_meter(done, width):
            return "[" + "#" * done + "." * (width - done) + "]"
      test_list:
        - assert text_progress_meter(2, 5) == "[##...]"
        - assert text_progress_meter(0, 3) == "[...]"
        - assert text_progress_meter(4, 4) == "[####]"
    - task_id: mid/32
      prompt: Return the non-empty list of strings cells with each padded on the left with spaces to the length of the longest.
      code: |
        def right_align_column(cells):
            width = max(len(cell) for cell in cells)
            return [cell.rjust(width) for cell in cells]
      test_list:
        - assert right_align_column(["7", "120", "45"]) == ["  7", "120", " 45"]
        - assert right_align_column(["ab"]) == ["ab"]
        - assert right_align_column(["", "xy"]) == ["  ", "xy"]
    - task_id: mid/33
      prompt: The string path holds names separated by slashes. Return the list of its first name, its first two names, and so on up to the whole path, each joined by slashes.
      code: |
        def breadcrumb_paths(path):
            parts = path.split("/")
            return ["/".join(parts[:i + 1]) for i in range(len(parts))]
      test_list:
        - assert breadcrumb_paths("usr/lib/x") == ["usr", "usr/lib", "usr/lib/x"]
        - assert breadcrumb_paths("home") == ["home"]
        - assert breadcrumb_paths("a/a") == ["a", "a/a"]
    - task_id: mid/34
      prompt: Return the word of text that comes right after the first occurrence of the word marker, or None if marker is absent or nothing follows it.
      code: |
        def word_following(text, marker):
            words = text.split()
            if marker in words[:-1]:
                return words[words.index(marker) + 1]
            return None
      test_list:
        - assert word_following("fly to Oslo to ski", "to") == "Oslo"
        - assert word_following("the end", "end") == None
        - assert word_following("a b", "c") == None
        - assert word_following("a b c", "b") == "c"
    - task_id: mid/35
      prompt: Capitalize the first letter of each word of the lower-case string text, except words in the list small. The first word is always capitalized.
      code: |
        def headline_keep_small(text, small):
            return " ".join(
                w if i and w in small else w.capitalize()
                for i, w in enumerate(text.split())
            )
      test_list:
        - assert headline_keep_small("king of the hill", ["of", "the"]) == "King of the Hill"
        - assert headline_keep_small("the sea", ["the"]) == "The Sea"
        - assert headline_keep_small("up in arms", []) == "Up In Arms"
    - task_id: mid/36
      prompt: Return text with each word that is a key of the dict table replaced by its value. Words are separated by single spaces.
      code: |
        def expand_shorthand(text, table):
            return " ".join(table.get(word, word) for word in text.split())
      test_list:
        - 'assert expand_shorthand("see u soon", {"u": "you"}) == "see you soon"'
        - 'assert expand_shorthand("run r", {"r": "are"}) == "run are"'
        - 'assert expand_shorthand("a b", {"a": "b", "b": "c"}) == "b c"'
    - task_id: mid/37
      prompt: Return the string made of the character at index k of each string in words, skipping strings that are too short.
      code: |
        def acrostic_at(words, k):
            return "".join(word[k] for word in words if len(word) > k)
      test_list:
        - assert acrostic_at(["the", "bit", "a", "up"], 1) == "hip"
        - assert acrostic_at(["go", "on"], 0) == "go"
        - assert acrostic_at(["ab"], 2) == ""
    - task_id: mid/38
      prompt: Return, in order, the words of text in which some letter appears twice in a row.
      code: |
        def doubled_letter_words(text):
            return [w for w in text.split() if any(a == b for a, b in zip(w, w[1:]))]
      test_list:
        - assert doubled_letter_words("a good red apple") == ["good", "apple"]
        - assert doubled_letter_words("banana level") == []
        - assert doubled_letter_words("see it") == ["see"]
    - task_id: mid/39
      prompt: Return template with its X characters replaced, from left to right, by the characters of the string digits. There is exactly one digit for each X.
      code: |
        def fill_digit_template(template, digits):
            for digit in digits:
                template = template.replace("X", digit, 1)
            return template
      test_list:
        - assert fill_digit_template("(XX) X-X", "1234") == "(12) 3-4"
        - assert fill_digit_template("X.X", "90") == "9.0"
        - assert fill_digit_template("none", "") == "none"
    - task_id: mid/40
      prompt: Return text with each whole word equal to the lower-case string term, ignoring case, enclosed in square brackets. Words are separated by single spaces and keep their case.
      code: |
        def bracket_matches_of(text, term):
            return " ".join(f"[{w}]" if w.lower() == term else w for w in text.split())
      test_list:
        - assert bracket_matches_of("Tea or tea", "tea") == "[Tea] or [tea]"
        - assert bracket_matches_of("teapot", "tea") == "teapot"
        - assert bracket_matches_of("GO now", "go") == "[GO] now"
    - task_id: mid/41
      prompt: The string text holds space-separated parts, each an integer followed by h, m or s for hours, minutes or seconds. Return the total in seconds.
      code: |
        def duration_text_seconds(text):
            units = {"h": 3600, "m": 60, "s": 1}
            return sum(int(part[:-1]) * units[part[-1]] for part in text.split())
      test_list:
        - assert duration_text_seconds("2m 5s") == 125
        - assert duration_text_seconds("1h") == 3600
        - assert duration_text_seconds("10s 1h 10m") == 4210
    - task_id: mid/42
      prompt: The string code is a prefix, a hyphen and a zero-padded number. Return it with the number increased by 1 and padded with zeros to at least its old width.
      code: |
        def next_ticket_code(code):
            prefix, number = code.split("-")
            return prefix + "-" + str(int(number) + 1).zfill(len(number))
      test_list:
        - assert next_ticket_code("AB-007") == "AB-008"
        - assert next_ticket_code("T-0099") == "T-0100"
        - assert next_ticket_code("Q-9") == "Q-10"
    - task_id: mid/43
      prompt: Return name if it is not in the list taken, and otherwise name followed by the smallest integer from 2 up that gives a string not in taken.
      code: |
        def free_login_name(name, taken):
            candidate, n = name, 2
            while candidate in taken:
                candidate = name + str(n)
                n += 1
            return candidate
      test_list:
        - assert free_login_name("sam", ["sam", "sam2"]) == "sam3"
        - assert free_login_name("lee", ["sam"]) == "lee"
        - assert free_login_name("jo", ["jo", "jo3"]) == "jo2"
    - task_id: mid/44
      prompt: Start at (0, 0) and follow the string moves, where N adds 1 to y, S subtracts 1 from y, E adds 1 to x and W subtracts 1 from x. Return the final tuple (x, y).
      code: |
        def grid_walk_end(moves):
            x = moves.count("E") - moves.count("W")
            y = moves.count("N") - moves.count("S")
            return (x, y)
      test_list:
        - assert grid_walk_end("NNE") == (1, 2)
        - assert grid_walk_end("") == (0, 0)
        - assert grid_walk_end("WSWNS") == (-2, -1)
    - task_id: mid/45
      prompt: Starting out facing north, make a quarter turn left for each L and right for each R in the string turns. Return the final heading as N, E, S or W.
      code: |
        def heading_after_turns(turns):
            return "NESW"[(turns.count("R") - turns.count("L")) % 4]
      test_list:
        - assert heading_after_turns("RRL") == "E"
        - assert heading_after_turns("L") == "W"
        - assert heading_after_turns("RRRRRR") == "S"
        - assert heading_after_turns("") == "N"
    - task_id: mid/46
      prompt: Return the points earned by the string results, where each W is worth 3, each D is worth 1 and each L is worth 0.
      code: |
        def league_points_from(results):
            return 3 * results.count("W") + results.count("D")
      test_list:
        - assert league_points_from("WDLW") == 7
        - assert league_points_from("LL") == 0
        - assert league_points_from("DDW") == 5
    - task_id: mid/47
      prompt: The string seat is a row number followed by one letter. Return a tuple of the row as an integer and the letter in upper case.
      code: |
        def seat_row_and_letter(seat):
            return (int(seat[:-1]), seat[-1].upper())
      test_list:
        - assert seat_row_and_letter("12c") == (12, "C")
        - assert seat_row_and_letter("3A") == (3, "A")
        - assert seat_row_and_letter("104f") == (104, "F")
    - task_id: mid/48
      prompt: Each string in lines starts with "[ ] " for an open task or "[x] " for a finished one. Return the text after that marker for the open tasks, in order.
      code: |
        def open_todo_titles(lines):
            return [line[4:] for line in lines if line.startswith("[ ] ")]
      test_list:
        - assert open_todo_titles(["[x] shop", "[ ] cook"]) == ["cook"]
        - assert open_todo_titles(["[x] nap"]) == []
        - assert open_todo_titles(["[ ] pay rent", "[ ] call"]) == ["pay rent", "call"]
    - task_id: mid/49
      prompt: The string line is one or more hash signs, a space and a title. Return a tuple of the number of leading hash signs and the title.
      code: |
        def heading_depth_title(line):
            marks, title = line.split(" ", 1)
            return (len(marks), title)
      test_list:
        - assert heading_depth_title("## Set up") == (2, "Set up")
        - assert heading_depth_title("# C# tips") == (1, "C# tips")
        - assert heading_depth_title("#### End") == (4, "End")
    - task_id: mid/50
      prompt: Return n as tally marks, using the letter I in groups of five separated by single spaces. The last group may be shorter, and 0 gives an empty string.
      code: |
        def tally_mark_text(n):
            return " ".join("I" * min(5, n - i) for i in range(0, n, 5))
      test_list:
        - assert tally_mark_text(7) == "IIIII II"
        - assert tally_mark_text(0) == ""
        - assert tally_mark_text(10) == "IIIII IIIII"
        - assert tally_mark_text(3) == "III"
    - task_id: mid/51
      prompt: Return hour, from 0 to 23, on the 12-hour clock as a number followed directly by am or pm. Hour 0 is 12am and hour 12 is 12pm.
      code: |
        def twelve_hour_label(hour):
            return str(hour % 12 or 12) + ("am" if hour < 12 else "pm")
      test_list:
        - assert twelve_hour_label(15) == "3pm"
        - assert twelve_hour_label(0) == "12am"
        - assert twelve_hour_label(12) == "12pm"
        - assert twelve_hour_label(9) == "9am"
    - task_id: mid/52
      prompt: Return the integers in amounts as a list of strings, with each negative one written in parentheses without its minus sign.
      code: |
        def accounting_strings(amounts):
            return [f"({-a})" if a < 0 else str(a) for a in amounts]
      test_list:
        - assert accounting_strings([5, -20]) == ["5", "(20)"]
        - assert accounting_strings([0]) == ["0"]
        - assert accounting_strings([-1, -3, 8]) == ["(1)", "(3)", "8"]
    - task_id: mid/53
      prompt: Return, sorted alphabetically, what remains after prefix of each string in words that starts with prefix and is longer than it.
      code: |
        def completions_after(prefix, words):
            n = len(prefix)
            return sorted(w[n:] for w in words if w.startswith(prefix) and len(w) > n)
      test_list:
        - assert completions_after("car", ["cart", "dog", "card"]) == ["d", "t"]
        - assert completions_after("go", ["go", "gone"]) == ["ne"]
        - assert completions_after("x", ["ax"]) == []
    - task_id: mid/54
      prompt: Return top with each underscore replaced by the character at the same index of bottom, a string of the same length.
      code: |
        def overlay_on_blanks(top, bottom):
            return "".join(b if t == "_" else t for t, b in zip(top, bottom))
      test_list:
        - assert overlay_on_blanks("c_t_", "dogs") == "cots"
        - assert overlay_on_blanks("__", "hi") == "hi"
        - assert overlay_on_blanks("ab", "xy") == "ab"
    - task_id: mid/55
      prompt: Return text without its first and last characters if it has at least two characters and both of those equal mark. Otherwise return it unchanged.
      code: |
        def unquote_if_wrapped(text, mark):
            if len(text) >= 2 and text[0] == text[-1] == mark:
                return text[1:-1]
            return text
      test_list:
        - assert unquote_if_wrapped("*bold*", "*") == "bold"
        - assert unquote_if_wrapped("*half", "*") == "*half"
        - assert unquote_if_wrapped("_", "_") == "_"
        - assert unquote_if_wrapped("__a__", "_") == "_a_"
    - task_id: mid/56
      prompt: Return the list readings with each value below low raised to low and each value above high lowered to high.
      code: |
        def clamp_readings(readings, low, high):
            return [min(max(r, low), high) for r in readings]
      test_list:
        - assert clamp_readings([1, 5, 12], 2, 10) == [2, 5, 10]
        - assert clamp_readings([], 0, 1) == []
        - assert clamp_readings([-9, 0, 3], -3, 3) == [-3, 0, 3]
    - task_id: mid/57
      prompt: Return the list readings with each None replaced by the nearest earlier value that is not None. A None with no such value stays None.
      code: |
        def carry_last_reading(readings):
            filled, last = [], None
            for value in readings:
                if value is not None:
                    last = value
                filled.append(last)
            return filled
      test_list:
        - assert carry_last_reading([3, None, None, 5]) == [3, 3, 3, 5]
        - assert carry_last_reading([None, 1]) == [None, 1]
        - assert carry_last_reading([2, 0, None]) == [2, 0, 0]
    - task_id: mid/58
      prompt: Buy the items in prices in order, stopping at the first one that would take the total above budget. Return how many were bought.
      code: |
        def items_within_budget(prices, budget):
            for i, price in enumerate(prices):
                budget -= price
                if budget < 0:
                    return i
            return len(prices)
      test_list:
        - assert items_within_budget([3, 4, 5, 1], 8) == 2
        - assert items_within_budget([2, 2, 2], 6) == 3
        - assert items_within_budget([9, 1], 5) == 0
    - task_id: mid/59
      prompt: Return the items on the given page when the list items is shown size to a page and pages are counted from 1. A page past the end is an empty list.
      code: |
        def page_of_results(items, page, size):
            return items[(page - 1) * size:page * size]
      test_list:
        - assert page_of_results([1, 2, 3, 4, 5], 2, 2) == [3, 4]
        - assert page_of_results([1, 2, 3], 1, 5) == [1, 2, 3]
        - assert page_of_results([1, 2], 3, 1) == []
    - task_id: mid/60
      prompt: Return the list items cut or extended at its end to exactly n elements, using filler for the added ones.
      code: |
        def fit_to_slots(items, n, filler):
            return (items + [filler] * n)[:n]
      test_list:
        - assert fit_to_slots([1, 2], 4, 0) == [1, 2, 0, 0]
        - assert fit_to_slots([7, 8, 9], 2, 0) == [7, 8]
        - assert fit_to_slots([], 1, "x") == ["x"]
    - task_id: mid/61
      prompt: Return the list recent with item moved to the front, or added there if it was absent, and then cut to at most limit elements.
      code: |
        def touch_recent_list(recent, item, limit):
            return ([item] + [x for x in recent if x != item])[:limit]
      test_list:
        - assert touch_recent_list(["a", "b", "c"], "b", 3) == ["b", "a", "c"]
        - assert touch_recent_list(["a", "b"], "z", 2) == ["z", "a"]
        - assert touch_recent_list([], "q", 4) == ["q"]
    - task_id: mid/62
      prompt: Return the sum of the list scores after dropping one highest and one lowest score. Return 0 if there are fewer than three scores.
      code: |
        def judges_trimmed_total(scores):
            return sum(sorted(scores)[1:-1])
      test_list:
        - assert judges_trimmed_total([7, 9, 5, 8]) == 15
        - assert judges_trimmed_total([4, 4, 4]) == 4
        - assert judges_trimmed_total([6]) == 0
    - task_id: mid/63
      prompt: Return the rank of each value in the list scores, in the original order, where a rank is 1 plus the number of strictly higher scores.
      code: |
        def podium_places(scores):
            return [1 + sum(other > s for other in scores) for s in scores]
      test_list:
        - assert podium_places([50, 80, 60]) == [3, 1, 2]
        - assert podium_places([9, 9, 4]) == [1, 1, 3]
        - assert podium_places([]) == []
    - task_id: mid/64
      prompt: Return a string with one character for each value in the list values after the first, which is + if it is above the previous value, - if below and = if equal.
      code: |
        def trend_arrow_text(values):
            return "".join(
                "+" if b > a else "-" if b < a else "="
                for a, b in zip(values, values[1:])
            )
      test_list:
        - assert trend_arrow_text([1, 3, 3, 2]) == "+=-"
        - assert trend_arrow_text([5]) == ""
        - assert trend_arrow_text([9, 4, 1, 6]) == "--+"
    - task_id: mid/65
      prompt: Return how many times a value below level is directly followed, in the list values, by a value at or above level.
      code: |
        def upward_crossing_count(values, level):
            return sum(a < level <= b for a, b in zip(values, values[1:]))
      test_list:
        - assert upward_crossing_count([1, 6, 2, 5], 5) == 2
        - assert upward_crossing_count([7, 8, 1], 5) == 0
        - assert upward_crossing_count([0, 3, 4], 2) == 1
    - task_id: mid/66
      prompt: Return the total climbed along the list heights, adding up only the increases from one height to the next.
      code: |
        def hike_total_ascent(heights):
            return sum(max(b - a, 0) for a, b in zip(heights, heights[1:]))
      test_list:
        - assert hike_total_ascent([10, 15, 12, 20]) == 13
        - assert hike_total_ascent([9, 5, 1]) == 0
        - assert hike_total_ascent([0, 2, 6]) == 6
    - task_id: mid/67
      prompt: Return how many elements at the end of the list results, in an unbroken run, equal its last element. An empty list gives 0.
      code: |
        def closing_streak_size(results):
            n = 0
            while n < len(results) and results[-1 - n] == results[-1]:
                n += 1
            return n
      test_list:
        - assert closing_streak_size(["w", "l", "w", "w"]) == 2
        - assert closing_streak_size([]) == 0
        - assert closing_streak_size([4, 4, 4]) == 3
        - assert closing_streak_size([1, 1, 2]) == 1
    - task_id: mid/68
      prompt: Split the list values at each 0 and return the list of non-empty sections, without the zeros.
      code: |
        def sections_between_zeros(values):
            sections = [[]]
            for value in values:
                if value == 0:
                    sections.append([])
                else:
                    sections[-1].append(value)
            return [s for s in sections if s]
      test_list:
        - assert sections_between_zeros([1, 2, 0, 3]) == [[1, 2], [3]]
        - assert sections_between_zeros([0, 0]) == []
        - assert sections_between_zeros([0, 4, 0, 0, 5, 0]) == [[4], [5]]
    - task_id: mid/69
      prompt: Return the list samples without the zeros at its start and end, keeping the zeros in between.
      code: |
        def trim_silent_edges(samples):
            loud = [i for i, s in enumerate(samples) if s != 0]
            return samples[loud[0]:loud[-1] + 1] if loud else []
      test_list:
        - assert trim_silent_edges([0, 3, 0, 4, 0, 0]) == [3, 0, 4]
        - assert trim_silent_edges([0, 0]) == []
        - assert trim_silent_edges([1, 2]) == [1, 2]
    - task_id: mid/70
      prompt: Return the list items in order, keeping only the first n occurrences of each value.
      code: |
        def cap_repeats_at(items, n):
            return [x for i, x in enumerate(items) if items[:i].count(x) < n]
      test_list:
        - assert cap_repeats_at([1, 1, 2, 1, 2, 2], 2) == [1, 1, 2, 2]
        - assert cap_repeats_at(["a", "b", "a"], 1) == ["a", "b"]
        - assert cap_repeats_at([3, 3], 0) == []
    - task_id: mid/71
      prompt: Return a list giving, for each element of names, how many times it has appeared so far, including this time.
      code: |
        def visit_ordinals(names):
            return [names[:i + 1].count(name) for i, name in enumerate(names)]
      test_list:
        - assert visit_ordinals(["a", "b", "a", "a"]) == [1, 1, 2, 3]
        - assert visit_ordinals([]) == []
        - assert visit_ordinals(["x", "x", "y"]) == [1, 2, 1]
    - task_id: mid/72
      prompt: Return the element after current in tracks, a list of distinct strings, wrapping round to the first. If current is absent, return the first.
      code: |
        def playlist_next_track(tracks, current):
            if current not in tracks:
                return tracks[0]
            return tracks[(tracks.index(current) + 1) % len(tracks)]
      test_list:
        - assert playlist_next_track(["a", "b", "c"], "b") == "c"
        - assert playlist_next_track(["a", "b", "c"], "c") == "a"
        - assert playlist_next_track(["x", "y"], "q") == "x"
    - task_id: mid/73
      prompt: Return queue, a list of distinct strings containing name, with name swapped with the element before it. If name is first, the order is unchanged.
      code: |
        def promote_one_place(queue, name):
            result = list(queue)
            i = result.index(name)
            if i > 0:
                result[i - 1], result[i] = result[i], result[i - 1]
            return result
      test_list:
        - assert promote_one_place(["a", "b", "c"], "c") == ["a", "c", "b"]
        - assert promote_one_place(["a", "b"], "a") == ["a", "b"]
        - assert promote_one_place(["x", "y", "z"], "y") == ["y", "x", "z"]
    - task_id: mid/74
      prompt: All lamps start off, and each number in the list presses toggles the lamp with that number. Return the sorted list of lamps that end up on.
      code: |
        def lamps_left_on(presses):
            return sorted(n for n in set(presses) if presses.count(n) % 2)
      test_list:
        - assert lamps_left_on([3, 1, 3, 2]) == [1, 2]
        - assert lamps_left_on([5, 5]) == []
        - assert lamps_left_on([4, 4, 4]) == [4]
    - task_id: mid/75
      prompt: Compare the lists answers and key position by position, scoring 2 for a match, 0 for an answer of None and -1 for any other answer. Return the total.
      code: |
        def quiz_mark_with_penalty(answers, key):
            return sum(2 if a == k else -1 for a, k in zip(answers, key) if a is not None)
      test_list:
        - assert quiz_mark_with_penalty(["a", "b", "c"], ["a", "b", "d"]) == 3
        - assert quiz_mark_with_penalty([None, "b"], ["a", "b"]) == 2
        - assert quiz_mark_with_penalty(["x", "y"], ["y", "x"]) == -2
    - task_id: mid/76
      prompt: The lists first and second hold two players' scores in each round. Return a tuple of how many rounds each won with a strictly higher score.
      code: |
        def duel_round_wins(first, second):
            rounds = list(zip(first, second))
            return (sum(a > b for a, b in rounds), sum(b > a for a, b in rounds))
      test_list:
        - assert duel_round_wins([3, 1, 5], [2, 4, 0]) == (2, 1)
        - assert duel_round_wins([2, 2], [2, 3]) == (0, 1)
        - assert duel_round_wins([], []) == (0, 0)
    - task_id: mid/77
      prompt: Pair off the list strengths as first with second, third with fourth and so on, and return the larger of each pair. An unpaired last value is kept.
      code: |
        def knockout_survivors(strengths):
            return [max(strengths[i:i + 2]) for i in range(0, len(strengths), 2)]
      test_list:
        - assert knockout_survivors([3, 8, 6, 2]) == [8, 6]
        - assert knockout_survivors([1, 4, 2]) == [4, 2]
        - assert knockout_survivors([]) == []
    - task_id: mid/78
      prompt: Customers are served one at a time, in order, for the times in the list durations. Return the list of how long each waits before being served.
      code: |
        def queue_waiting_times(durations):
            return [sum(durations[:i]) for i in range(len(durations))]
      test_list:
        - assert queue_waiting_times([4, 2, 5]) == [0, 4, 6]
        - assert queue_waiting_times([9]) == [0]
        - assert queue_waiting_times([1, 1, 3, 7]) == [0, 1, 2, 5]
    - task_id: mid/79
      prompt: A tank starts empty and each number in changes is added to it in turn, with the level held between 0 and capacity after every step. Return the final level.
      code: |
        def tank_level_after(changes, capacity):
            level = 0
            for change in changes:
                level = min(max(level + change, 0), capacity)
            return level
      test_list:
        - assert tank_level_after([6, 7, -3], 10) == 7
        - assert tank_level_after([-5, 2], 10) == 2
        - assert tank_level_after([], 4) == 0
    - task_id: mid/80
      prompt: Return the day, counted from 1, on which the running total of the list amounts first reaches at least goal, or -1 if it never does.
      code: |
        def goal_reached_on_day(amounts, goal):
            total = 0
            for day, amount in enumerate(amounts, 1):
                total += amount
                if total >= goal:
                    return day
            return -1
      test_list:
        - assert goal_reached_on_day([2, 3, 4], 5) == 2
        - assert goal_reached_on_day([1, 1], 9) == -1
        - assert goal_reached_on_day([8, 1], 3) == 1
    - task_id: mid/81
      prompt: Load the positive weights in order, starting a new truck whenever the next one would take the current truck above limit. Return the number of trucks used; no single weight exceeds limit.
      code: |
        def trucks_loaded_in_order(weights, limit):
            trucks, room = 0, 0
            for weight in weights:
                if weight > room:
                    trucks, room = trucks + 1, limit
                room -= weight
            return trucks
      test_list:
        - assert trucks_loaded_in_order([4, 5, 3, 8], 10) == 3
        - assert trucks_loaded_in_order([5, 5], 10) == 1
        - assert trucks_loaded_in_order([], 7) == 0
    - task_id: mid/82
      prompt: Return the values of the ascending list times that are kept when the first is kept and each later one is kept only if it is at least gap after the last kept one.
      code: |
        def debounce_click_times(times, gap):
            kept = []
            for t in times:
                if not kept or t - kept[-1] >= gap:
                    kept.append(t)
            return kept
      test_list:
        - assert debounce_click_times([0, 2, 4, 9], 3) == [0, 4, 9]
        - assert debounce_click_times([1, 3, 5], 2) == [1, 3, 5]
        - assert debounce_click_times([], 5) == []
    - task_id: mid/83
      prompt: Return how long it is from now until the earliest time in the unsorted list departures that is at or after now, or None if there is none.
      code: |
        def wait_for_next_bus(departures, now):
            return min((t - now for t in departures if t >= now), default=None)
      test_list:
        - assert wait_for_next_bus([50, 10, 30], 22) == 8
        - assert wait_for_next_bus([5, 9], 9) == 0
        - assert wait_for_next_bus([1, 2], 3) == None
    - task_id: mid/84
      prompt: Return, in order, the (begin, finish) tuples in bookings that overlap the period from start to end. Periods that only touch at an endpoint do not overlap.
      code: |
        def bookings_that_clash(bookings, start, end):
            return [(a, b) for a, b in bookings if a < end and start < b]
      test_list:
        - assert bookings_that_clash([(1, 3), (4, 6), (8, 9)], 2, 5) == [(1, 3), (4, 6)]
        - assert bookings_that_clash([(1, 2), (5, 7)], 2, 5) == []
        - assert bookings_that_clash([(0, 9)], 3, 4) == [(0, 9)]
    - task_id: mid/85
      prompt: The list meetings holds non-overlapping (start, end) tuples in time order. Return the (start, end) tuples of the gaps between neighbours, leaving out gaps of length zero.
      code: |
        def breaks_between_meetings(meetings):
            return [(a[1], b[0]) for a, b in zip(meetings, meetings[1:]) if a[1] < b[0]]
      test_list:
        - assert breaks_between_meetings([(9, 10), (12, 13)]) == [(10, 12)]
        - assert breaks_between_meetings([(1, 2), (2, 4)]) == []
        - assert breaks_between_meetings([(0, 1), (3, 5), (6, 8)]) == [(1, 3), (5, 6)]
    - task_id: mid/86
      prompt: A bus starts empty, and each tuple (on, off) in stops says how many people board and leave at a stop. Return the most people aboard after any stop, or 0 if there are no stops.
      code: |
        def peak_bus_load(stops):
            load = peak = 0
            for on, off in stops:
                load += on - off
                peak = max(peak, load)
            return peak
      test_list:
        - assert peak_bus_load([(5, 0), (3, 1), (0, 4)]) == 7
        - assert peak_bus_load([]) == 0
        - assert peak_bus_load([(2, 0), (1, 3)]) == 2
    - task_id: mid/87
      prompt: Go through the list of strings actions, where "undo" removes the latest action still kept, if any, and every other string is kept. Return the list of kept actions.
      code: |
        def replay_with_undo(actions):
            kept = []
            for action in actions:
                kept = kept[:-1] if action == "undo" else kept + [action]
            return kept
      test_list:
        - assert replay_with_undo(["cut", "paste", "undo", "save"]) == ["cut", "save"]
        - assert replay_with_undo(["undo", "a"]) == ["a"]
        - assert replay_with_undo(["a", "b", "undo", "undo"]) == []
    - task_id: mid/88
      prompt: Return the elements of the list entries that come after the last occurrence of marker, or all of them if marker is absent.
      code: |
        def entries_since_marker(entries, marker):
            result = []
            for entry in entries:
                result = [] if entry == marker else result + [entry]
            return result
      test_list:
        - assert entries_since_marker([1, 0, 2, 0, 3, 4], 0) == [3, 4]
        - assert entries_since_marker([5, 6], 9) == [5, 6]
        - assert entries_since_marker(["a", "x"], "x") == []
    - task_id: mid/89
      prompt: Return the elements of the list items whose index is at most radius away from the index i, in order.
      code: |
        def context_around_index(items, i, radius):
            return items[max(i - radius, 0):i + radius + 1]
      test_list:
        - assert context_around_index([1, 2, 3, 4, 5], 2, 1) == [2, 3, 4]
        - assert context_around_index([1, 2, 3, 4], 0, 2) == [1, 2, 3]
        - assert context_around_index([7, 8], 1, 0) == [8]
    - task_id: mid/90
      prompt: Return the list items with those that are in favourites first and the rest after, both groups keeping their order from items.
      code: |
        def pin_favourites_first(items, favourites):
            return sorted(items, key=lambda item: item not in favourites)
      test_list:
        - assert pin_favourites_first(["a", "b", "c", "d"], ["d", "b"]) == ["b", "d", "a", "c"]
        - assert pin_favourites_first(["y", "x"], []) == ["y", "x"]
        - assert pin_favourites_first([3, 1, 2], [2, 9]) == [2, 3, 1]
    - task_id: mid/91
      prompt: Sort prices from highest to lowest and make the third, sixth, ninth and so on free. Return the total to pay.
      code: |
        def every_third_item_free(prices):
            ordered = sorted(prices, reverse=True)
            return sum(ordered) - sum(ordered[2::3])
      test_list:
        - assert every_third_item_free([4, 10, 6, 2]) == 18
        - assert every_third_item_free([5, 3]) == 8
        - assert every_third_item_free([1, 2, 3, 4, 5, 6]) == 16
    - task_id: mid/92
      prompt: Put each non-negative integer in values in a band named by the largest multiple of width that does not exceed it. Return a dict from each band used to its count.
      code: |
        def hits_per_band(values, width):
            bands = {}
            for value in values:
                band = value // width * width
                bands[band] = bands.get(band, 0) + 1
            return bands
      test_list:
        - 'assert hits_per_band([3, 12, 17], 10) == {0: 1, 10: 2}'
        - 'assert hits_per_band([5, 9, 20], 5) == {5: 2, 20: 1}'
        - assert hits_per_band([], 3) == {}
    - task_id: mid/93
      prompt: Return the (row, column) index tuples of every period in rows, a list of strings, going row by row from left to right.
      code: |
        def vacant_seat_coords(rows):
            return [(r, c) for r, row in enumerate(rows) for c, ch in enumerate(row) if ch == "."]
      test_list:
        - assert vacant_seat_coords(["x.", ".x"]) == [(0, 1), (1, 0)]
        - assert vacant_seat_coords(["xx"]) == []
        - assert vacant_seat_coords(["x", ".."]) == [(1, 0), (1, 1)]
    - task_id: mid/94
      prompt: Surround lines, a non-empty list of strings of equal length, with a border of asterisks one character thick, and return the new list of strings.
      code: |
        def frame_with_stars(lines):
            edge = "*" * (len(lines[0]) + 2)
            return [edge] + ["*" + line + "*" for line in lines] + [edge]
      test_list:
        - assert frame_with_stars(["hi"]) == ["****", "*hi*", "****"]
        - assert frame_with_stars(["a", "b"]) == ["***", "*a*", "*b*", "***"]
        - assert frame_with_stars([""]) == ["**", "**", "**"]
    - task_id: mid/95
      prompt: Return the indices of the rows of table, a list of lists, that contain None or an empty string.
      code: |
        def incomplete_row_indices(table):
            return [i for i, row in enumerate(table) if None in row or "" in row]
      test_list:
        - assert incomplete_row_indices([[1, 2], [None, 3], ["", 4]]) == [1, 2]
        - assert incomplete_row_indices([[0, 1]]) == []
        - assert incomplete_row_indices([[None, None], ["a", "b"]]) == [0]
    - task_id: mid/96
      prompt: Return whether some row of card, a list of lists of numbers, has all of its numbers in the list called.
      code: |
        def bingo_row_complete(card, called):
            return any(all(n in called for n in row) for row in card)
      test_list:
        - assert bingo_row_complete([[1, 2], [3, 4]], [4, 9, 3]) == True
        - assert bingo_row_complete([[1, 2], [3, 4]], [1, 3]) == False
        - assert bingo_row_complete([[5]], []) == False
        - assert bingo_row_complete([[5], [6]], [5]) == True
    - task_id: mid/97
      prompt: The dict basket maps items to quantities and the dict prices maps items to unit prices. Return the total cost, skipping items that have no price.
      code: |
        def basket_cost_known(basket, prices):
            return sum(n * prices.get(item, 0) for item, n in basket.items())
      test_list:
        - 'assert basket_cost_known({"egg": 6, "jam": 1}, {"egg": 2, "jam": 5}) == 17'
        - 'assert basket_cost_known({"tea": 2, "x": 9}, {"tea": 3}) == 6'
        - 'assert basket_cost_known({}, {"a": 1}) == 0'
    - task_id: mid/98
      prompt: Return a dict of how much more of each item in the dict needed is required beyond the amount in the dict stock, where an absent item counts as 0. Leave out items with enough stock.
      code: |
        def pantry_shortfall(needed, stock):
            return {k: n - stock.get(k, 0) for k, n in needed.items() if n > stock.get(k, 0)}
      test_list:
        - 'assert pantry_shortfall({"egg": 4, "oil": 1}, {"egg": 1, "oil": 3}) == {"egg": 3}'
        - 'assert pantry_shortfall({"rice": 2}, {}) == {"rice": 2}'
        - 'assert pantry_shortfall({"a": 2}, {"a": 2}) == {}'
    - task_id: mid/99
      prompt: Return how many whole batches can be made when the non-empty dict recipe gives the positive amount of each ingredient per batch and the dict stock gives the amounts at hand. An absent ingredient counts as 0.
      code: |
        def batches_bakeable(recipe, stock):
            return min(stock.get(k, 0) // n for k, n in recipe.items())
      test_list:
        - 'assert batches_bakeable({"egg": 2, "flour": 3}, {"egg": 7, "flour": 6}) == 2'
        - 'assert batches_bakeable({"egg": 1, "nut": 1}, {"egg": 5}) == 0'
        - 'assert batches_bakeable({"a": 4}, {"a": 21, "b": 1}) == 5'
    - task_id: mid/100
      prompt: Return the sorted list of keys that are in both of the dicts old and new but have different values in them.
      code: |
        def keys_with_new_values(old, new):
            return sorted(k for k in old if k in new and old[k] != new[k])
      test_list:
        - 'assert keys_with_new_values({"a": 1, "b": 2}, {"a": 1, "b": 3}) == ["b"]'
        - 'assert keys_with_new_values({"a": 1}, {"c": 2}) == []'
        - 'assert keys_with_new_values({"z": 0, "y": 0}, {"z": 1, "y": 1}) == ["y", "z"]'
    - task_id: mid/101
      prompt: Return a dict with the keys of the dict defaults, taking each value from the dict overrides if the key is there and from defaults otherwise.
      code: |
        def override_known_options(defaults, overrides):
            return {k: overrides.get(k, v) for k, v in defaults.items()}
      test_list:
        - 'assert override_known_options({"a": 1, "b": 2}, {"b": 5, "c": 9}) == {"a": 1, "b": 5}'
        - 'assert override_known_options({}, {"x": 1}) == {}'
        - 'assert override_known_options({"n": 3}, {"n": 0}) == {"n": 0}'
    - task_id: mid/102
      prompt: Return the dict record with each key that appears in the dict names replaced by its value there. Other keys stay as they are.
      code: |
        def relabel_fields(record, names):
            return {names.get(k, k): v for k, v in record.items()}
      test_list:
        - 'assert relabel_fields({"nm": "Al", "age": 3}, {"nm": "name"}) == {"name": "Al", "age": 3}'
        - 'assert relabel_fields({"a": 1}, {"z": "y"}) == {"a": 1}'
        - 'assert relabel_fields({"a": 1, "b": 2}, {"a": "b", "b": "a"}) == {"b": 1, "a": 2}'
    - task_id: mid/103
      prompt: Return the dict record with the value of each key that is in the list private replaced by the string "hidden".
      code: |
        def redact_private_fields(record, private):
            return {k: "hidden" if k in private else v for k, v in record.items()}
      test_list:
        - 'assert redact_private_fields({"user": "al", "age": 30}, ["age"]) == {"user": "al", "age": "hidden"}'
        - 'assert redact_private_fields({"a": 1}, ["b"]) == {"a": 1}'
        - assert redact_private_fields({}, ["a"]) == {}
    - task_id: mid/104
      prompt: Return, in their order, the names in the list required that are absent from the dict form or map to an empty string.
      code: |
        def blank_required_fields(form, required):
            return [name for name in required if form.get(name, "") == ""]
      test_list:
        - 'assert blank_required_fields({"name": "Al", "city": ""}, ["name", "city", "zip"]) == ["city", "zip"]'
        - 'assert blank_required_fields({"n": 0}, ["n"]) == []'
        - assert blank_required_fields({}, ["b", "a"]) == ["b", "a"]
    - task_id: mid/105
      prompt: Return the value reached in the nested dict data by following the keys in the string path, which are separated by periods. Return None if a key is missing.
      code: |
        def follow_dotted_key(data, path):
            for key in path.split("."):
                if not isinstance(data, dict) or key not in data:
                    return None
                data = data[key]
            return data
      test_list:
        - 'assert follow_dotted_key({"db": {"port": 80}}, "db.port") == 80'
        - 'assert follow_dotted_key({"a": {"b": 1}}, "x.b") == None'
        - 'assert follow_dotted_key({"a": {"b": 1}}, "a") == {"b": 1}'
    - task_id: mid/106
      prompt: Return value wrapped in nested one-entry dicts, one for each element of the list keys, with the first key outermost. With no keys, return value itself.
      code: |
        def nest_under_keys(keys, value):
            for key in reversed(keys):
                value = {key: value}
            return value
      test_list:
        - 'assert nest_under_keys(["a", "b"], 1) == {"a": {"b": 1}}'
        - assert nest_under_keys([], 7) == 7
        - 'assert nest_under_keys(["x"], "y") == {"x": "y"}'
    - task_id: mid/107
      prompt: The dict config maps section names to dicts of options. Return one flat dict whose keys are the section name, a period and the option name.
      code: |
        def section_dot_options(config):
            return {f"{s}.{k}": v for s, options in config.items() for k, v in options.items()}
      test_list:
        - 'assert section_dot_options({"ui": {"w": 3, "h": 4}}) == {"ui.w": 3, "ui.h": 4}'
        - 'assert section_dot_options({"a": {}}) == {}'
        - 'assert section_dot_options({"a": {"x": 1}, "b": {"x": 2}}) == {"a.x": 1, "b.x": 2}'
    - task_id: mid/108
      prompt: Return a dict of the entries of the dict options whose key starts with prefix, with that prefix removed from each key.
      code: |
        def options_under_prefix(options, prefix):
            return {k[len(prefix):]: v for k, v in options.items() if k.startswith(prefix)}
      test_list:
        - 'assert options_under_prefix({"db_port": 1, "ui_size": 2}, "db_") == {"port": 1}'
        - 'assert options_under_prefix({"xa": 1}, "a") == {}'
        - 'assert options_under_prefix({"aab": 3, "ac": 4}, "a") == {"ab": 3, "c": 4}'
    - task_id: mid/109
      prompt: The dict teams maps team names to lists of members, and nobody is in two teams. Return a dict from each member to their team.
      code: |
        def team_of_each_member(teams):
            return {m: team for team, members in teams.items() for m in members}
      test_list:
        - 'assert team_of_each_member({"red": ["al", "bo"]}) == {"al": "red", "bo": "red"}'
        - 'assert team_of_each_member({"x": []}) == {}'
        - 'assert team_of_each_member({"a": ["p"], "b": ["q"]}) == {"p": "a", "q": "b"}'
    - task_id: mid/110
      prompt: The dict posts maps titles to lists of tags. Return the sorted titles that have every tag in the list wanted.
      code: |
        def posts_bearing_tags(posts, wanted):
            return sorted(t for t, tags in posts.items() if set(wanted) <= set(tags))
      test_list:
        - 'assert posts_bearing_tags({"p": ["a", "b"], "q": ["a"]}, ["a", "b"]) == ["p"]'
        - 'assert posts_bearing_tags({"z": [], "y": ["a"]}, []) == ["y", "z"]'
        - 'assert posts_bearing_tags({"p": ["a"]}, ["c"]) == []'
    - task_id: mid/111
      prompt: Return the dict balances after applying each (sender, receiver, amount) tuple in transfers in order, skipping any transfer for which the sender has less than amount.
      code: |
        def balances_after_transfers(balances, transfers):
            result = dict(balances)
            for sender, receiver, amount in transfers:
                if result[sender] >= amount:
                    result[sender] -= amount
                    result[receiver] += amount
            return result
      test_list:
        - 'assert balances_after_transfers({"a": 5, "b": 0}, [("a", "b", 3)]) == {"a": 2, "b": 3}'
        - 'assert balances_after_transfers({"a": 1, "b": 1}, [("a", "b", 2)]) == {"a": 1, "b": 1}'
        - 'assert balances_after_transfers({"a": 4, "b": 1}, [("a", "b", 4), ("b", "a", 5)]) == {"a": 5, "b": 0}'
    - task_id: mid/112
      prompt: The list expenses holds (name, amount) tuples. Return the sorted names whose amounts add up to more than limit.
      code: |
        def payers_over_limit(expenses, limit):
            totals = {}
            for name, amount in expenses:
                totals[name] = totals.get(name, 0) + amount
            return sorted(name for name in totals if totals[name] > limit)
      test_list:
        - assert payers_over_limit([("al", 6), ("bo", 9), ("al", 5)], 10) == ["al"]
        - assert payers_over_limit([("cy", 4)], 4) == []
        - assert payers_over_limit([("z", 2), ("m", 3)], 1) == ["m", "z"]
    - task_id: mid/113
      prompt: The list laps holds (runner, time) tuples. Return a dict from each runner to their lowest time.
      code: |
        def personal_best_laps(laps):
            best = {}
            for runner, time in laps:
                best[runner] = min(time, best.get(runner, time))
            return best
      test_list:
        - 'assert personal_best_laps([("al", 62), ("bo", 70), ("al", 59)]) == {"al": 59, "bo": 70}'
        - assert personal_best_laps([]) == {}
        - 'assert personal_best_laps([("cy", 5), ("cy", 8)]) == {"cy": 5}'
    - task_id: mid/114
      prompt: The non-empty dict votes maps names to vote counts. Return the name with the most votes, or "tie" if several share the top count.
      code: |
        def outright_poll_leader(votes):
            top = max(votes.values())
            leaders = [name for name in votes if votes[name] == top]
            return leaders[0] if len(leaders) == 1 else "tie"
      test_list:
        - 'assert outright_poll_leader({"al": 3, "bo": 5}) == "bo"'
        - 'assert outright_poll_leader({"a": 4, "b": 4, "c": 1}) == "tie"'
        - 'assert outright_poll_leader({"x": 1, "y": 1, "z": 2}) == "z"'
    - task_id: mid/115
      prompt: Return a string of the form name=score for each entry of the dict scores, in a list ordered by score from high to low and then by name.
      code: |
        def scoreboard_lines(scores):
            names = sorted(scores, key=lambda name: (-scores[name], name))
            return [f"{name}={scores[name]}" for name in names]
      test_list:
        - 'assert scoreboard_lines({"al": 2, "bo": 7}) == ["bo=7", "al=2"]'
        - 'assert scoreboard_lines({"z": 1, "c": 1}) == ["c=1", "z=1"]'
        - assert scoreboard_lines({}) == []
    - task_id: mid/116
      prompt: The list events holds (name, action) tuples in time order, where action is "in" or "out". Return the sorted names whose latest action is "in".
      code: |
        def badge_holders_inside(events):
            return sorted(name for name, action in dict(events).items() if action == "in")
      test_list:
        - assert badge_holders_inside([("al", "in"), ("bo", "in"), ("al", "out")]) == ["bo"]
        - assert badge_holders_inside([("x", "out")]) == []
        - assert badge_holders_inside([("z", "in"), ("c", "out"), ("c", "in")]) == ["c", "z"]
    - task_id: mid/117
      prompt: The dict boss_of maps people to their boss and has no cycles. Return the list of the boss of name, that person's boss, and so on up to someone who has none.
      code: |
        def chain_of_managers(boss_of, name):
            chain = []
            while name in boss_of:
                name = boss_of[name]
                chain.append(name)
            return chain
      test_list:
        - 'assert chain_of_managers({"al": "bo", "bo": "cy"}, "al") == ["bo", "cy"]'
        - 'assert chain_of_managers({"al": "bo"}, "bo") == []'
        - 'assert chain_of_managers({"a": "c", "b": "c"}, "b") == ["c"]'
    - task_id: mid/118
      prompt: The dict needs maps each job to the list of jobs it depends on. Return the sorted jobs that are not in the list done and whose dependencies are all in done.
      code: |
        def jobs_ready_to_start(needs, done):
            return sorted(j for j in needs if j not in done and all(d in done for d in needs[j]))
      test_list:
        - 'assert jobs_ready_to_start({"a": [], "b": ["a"], "c": ["b"]}, ["a"]) == ["b"]'
        - 'assert jobs_ready_to_start({"y": [], "x": []}, []) == ["x", "y"]'
        - 'assert jobs_ready_to_start({"a": [], "c": ["a", "b"]}, ["a"]) == []'
    - task_id: mid/119
      prompt: The dict follows maps every person to the list of people they follow. Return, sorted, the people whom user follows and who do not follow user.
      code: |
        def not_following_back(follows, user):
            return sorted(p for p in follows[user] if user not in follows[p])
      test_list:
        - 'assert not_following_back({"a": ["b", "c"], "b": ["a"], "c": []}, "a") == ["c"]'
        - 'assert not_following_back({"a": [], "b": ["a"]}, "a") == []'
        - 'assert not_following_back({"a": ["c", "b"], "b": [], "c": ["b"]}, "a") == ["b", "c"]'
    - task_id: mid/120
      prompt: The dict table maps (state, signal) tuples to next states. Starting from state, apply each element of signals in order, ignoring any with no entry, and return the final state.
      code: |
        def state_after_signals(table, state, signals):
            for signal in signals:
                state = table.get((state, signal), state)
            return state
      test_list:
        - 'assert state_after_signals({("off", "p"): "on"}, "off", ["p"]) == "on"'
        - 'assert state_after_signals({("a", 1): "b", ("b", 2): "c"}, "a", [2, 1, 2]) == "c"'
        - assert state_after_signals({}, "idle", ["x"]) == "idle"
    - task_id: mid/121
      prompt: Subtract elapsed from every value of the dict timers and return a dict of the entries that are still above 0.
      code: |
        def tick_down_timers(timers, elapsed):
            return {k: t - elapsed for k, t in timers.items() if t > elapsed}
      test_list:
        - 'assert tick_down_timers({"egg": 5, "tea": 2}, 3) == {"egg": 2}'
        - 'assert tick_down_timers({"a": 4}, 4) == {}'
        - 'assert tick_down_timers({"a": 1, "b": 2}, 0) == {"a": 1, "b": 2}'
    - task_id: mid/122
      prompt: Return the dict counts with the entries whose value is below least removed and their sum stored under the new key "other". Add that key only if something was removed.
      code: |
        def lump_small_shares(counts, least):
            result = {}
            for key, n in counts.items():
                key = key if n >= least else "other"
                result[key] = result.get(key, 0) + n
            return result
      test_list:
        - 'assert lump_small_shares({"a": 9, "b": 1, "c": 2}, 3) == {"a": 9, "other": 3}'
        - 'assert lump_small_shares({"a": 3}, 3) == {"a": 3}'
        - 'assert lump_small_shares({"x": 1}, 5) == {"other": 1}'
    - task_id: mid/123
      prompt: Return a dict from each key of counts, a dict of positive integers, to its percentage of the total, rounded down to an integer.
      code: |
        def whole_percent_shares(counts):
            total = sum(counts.values())
            return {k: n * 100 // total for k, n in counts.items()}
      test_list:
        - 'assert whole_percent_shares({"a": 1, "b": 3}) == {"a": 25, "b": 75}'
        - 'assert whole_percent_shares({"x": 2, "y": 1}) == {"x": 66, "y": 33}'
        - 'assert whole_percent_shares({"z": 7}) == {"z": 100}'
    - task_id: mid/124
      prompt: Return the dict counts with its keys in lower case, adding together the values of keys that become equal.
      code: |
        def fold_case_totals(counts):
            totals = {}
            for key, n in counts.items():
                totals[key.lower()] = totals.get(key.lower(), 0) + n
            return totals
      test_list:
        - 'assert fold_case_totals({"Tea": 2, "tea": 3, "JAM": 1}) == {"tea": 5, "jam": 1}'
        - assert fold_case_totals({}) == {}
        - 'assert fold_case_totals({"AB": 4, "Ab": -4}) == {"ab": 0}'
    - task_id: mid/125
      prompt: Return the list labels with each label replaced by an integer, where the first distinct label seen gets 0, the next new one gets 1, and so on.
      code: |
        def ids_by_first_sighting(labels):
            ids = {}
            return [ids.setdefault(label, len(ids)) for label in labels]
      test_list:
        - assert ids_by_first_sighting(["x", "b", "x", "c"]) == [0, 1, 0, 2]
        - assert ids_by_first_sighting([]) == []
        - assert ids_by_first_sighting([9, 9, 4]) == [0, 0, 1]
    - task_id: mid/126
      prompt: Each string in filenames has exactly one period. Return a dict from each extension to the list of the parts before the period, in order.
      code: |
        def stems_by_file_type(filenames):
            groups = {}
            for filename in filenames:
                stem, ext = filename.split(".")
                groups.setdefault(ext, []).append(stem)
            return groups
      test_list:
        - 'assert stems_by_file_type(["a.py", "b.md", "c.py"]) == {"py": ["a", "c"], "md": ["b"]}'
        - assert stems_by_file_type([]) == {}
        - 'assert stems_by_file_type(["z.c", "y.c"]) == {"c": ["z", "y"]}'
    - task_id: mid/127
      prompt: Each dict in the list products has the keys name, price and stock, and the prices differ. Return the name of the cheapest product with stock above 0, or None if there is none.
      code: |
        def cheapest_stocked_name(products):
            stocked = [p for p in products if p["stock"] > 0]
            return min(stocked, key=lambda p: p["price"])["name"] if stocked else None
      test_list:
        - 'assert cheapest_stocked_name([{"name": "a", "price": 1, "stock": 0}, {"name": "b", "price": 4, "stock": 2}]) == "b"'
        - assert cheapest_stocked_name([]) == None
        - 'assert cheapest_stocked_name([{"name": "c", "price": 5, "stock": 1}, {"name": "d", "price": 3, "stock": 1}]) == "d"'
    - task_id: mid/128
      prompt: Return, in order, the dicts in the list records that contain every key of the dict query with the same value.
      code: |
        def records_fitting_query(records, query):
            return [r for r in records if all(k in r and r[k] == v for k, v in query.items())]
      test_list:
        - 'assert records_fitting_query([{"a": 1, "b": 2}, {"a": 2}], {"a": 1}) == [{"a": 1, "b": 2}]'
        - 'assert records_fitting_query([{"a": 1}], {"b": 1}) == []'
        - 'assert records_fitting_query([{"x": 0}], {}) == [{"x": 0}]'
    - task_id: mid/129
      prompt: Return a list of size zeros in which each index that is a key of the dict entries holds its value instead. Keys outside the list are ignored.
      code: |
        def dense_from_sparse(entries, size):
            return [entries.get(i, 0) for i in range(size)]
      test_list:
        - 'assert dense_from_sparse({1: 5, 3: 2}, 4) == [0, 5, 0, 2]'
        - assert dense_from_sparse({}, 2) == [0, 0]
        - 'assert dense_from_sparse({0: 9, 6: 1}, 1) == [9]'
    - task_id: mid/130
      prompt: Hand out the distinct strings in chores to the list people in turn, starting again from the first person when they run out. Return a dict from chore to person.
      code: |
        def chore_rota_for(chores, people):
            return {chore: people[i % len(people)] for i, chore in enumerate(chores)}
      test_list:
        - 'assert chore_rota_for(["mop", "dust", "cook"], ["al", "bo"]) == {"mop": "al", "dust": "bo", "cook": "al"}'
        - assert chore_rota_for([], ["al"]) == {}
        - 'assert chore_rota_for(["x"], ["p", "q"]) == {"x": "p"}'
    - task_id: mid/131
      prompt: The dict fares maps (a, b) tuples to the fare between two stops in either direction. Return the total fare for travelling along the list stops, every leg of which has a fare.
      code: |
        def route_fare_total(fares, stops):
            legs = zip(stops, stops[1:])
            return sum(fares[(a, b)] if (a, b) in fares else fares[(b, a)] for a, b in legs)
      test_list:
        - 'assert route_fare_total({("a", "b"): 2, ("b", "c"): 5}, ["a", "b", "c"]) == 7'
        - 'assert route_fare_total({("a", "b"): 3}, ["b", "a", "b"]) == 6'
        - assert route_fare_total({}, ["a"]) == 0
    - task_id: mid/132
      prompt: The dict tiers maps tier names to distinct minimum points. Return the name with the highest minimum that does not exceed points, or None if there is none.
      code: |
        def loyalty_tier_for(points, tiers):
            reached = [name for name in tiers if tiers[name] <= points]
            return max(reached, key=tiers.get, default=None)
      test_list:
        - 'assert loyalty_tier_for(70, {"gold": 100, "silver": 50, "tin": 10}) == "silver"'
        - 'assert loyalty_tier_for(5, {"tin": 10}) == None'
        - 'assert loyalty_tier_for(20, {"a": 0, "b": 20}) == "b"'
    - task_id: mid/133
      prompt: Split the integer total into a list of integer shares, one for each of a number of people, that differ by at most 1, with the larger shares first.
      code: |
        def split_bill_evenly(total, people):
            share, extra = divmod(total, people)
            return [share + 1] * extra + [share] * (people - extra)
      test_list:
        - assert split_bill_evenly(11, 3) == [4, 4, 3]
        - assert split_bill_evenly(8, 2) == [4, 4]
        - assert split_bill_evenly(1, 3) == [1, 0, 0]
    - task_id: mid/134
      prompt: Return the fee for parking for minutes, where the first 30 minutes are free and each started hour after those costs rate.
      code: |
        def garage_parking_fee(minutes, rate):
            return (max(minutes - 30, 0) + 59) // 60 * rate
      test_list:
        - assert garage_parking_fee(100, 3) == 6
        - assert garage_parking_fee(30, 5) == 0
        - assert garage_parking_fee(90, 4) == 4
        - assert garage_parking_fee(31, 2) == 2
    - task_id: mid/135
      prompt: Return the total pay for the list hours of hours worked each day, where the first 8 hours of a day each pay rate and further hours pay twice that.
      code: |
        def wage_with_double_time(hours, rate):
            return sum(h + max(h - 8, 0) for h in hours) * rate
      test_list:
        - assert wage_with_double_time([8, 10], 10) == 200
        - assert wage_with_double_time([3], 7) == 21
        - assert wage_with_double_time([9, 9, 0], 2) == 40
    - task_id: mid/136
      prompt: Return the cost of n items when as many full packs of pack_size as possible are bought at pack_price each and the remaining items cost single each.
      code: |
        def multipack_price(n, single, pack_size, pack_price):
            packs, rest = divmod(n, pack_size)
            return packs * pack_price + rest * single
      test_list:
        - assert multipack_price(7, 3, 3, 8) == 19
        - assert multipack_price(2, 5, 6, 20) == 10
        - assert multipack_price(8, 2, 4, 7) == 14
    - task_id: mid/137
      prompt: Return the sum of the list prices plus postage. No postage is charged if the list is empty or the sum is at least free_from.
      code: |
        def checkout_with_postage(prices, postage, free_from):
            total = sum(prices)
            if not prices or total >= free_from:
                return total
            return total + postage
      test_list:
        - assert checkout_with_postage([10, 5], 4, 30) == 19
        - assert checkout_with_postage([20, 10], 4, 30) == 30
        - assert checkout_with_postage([], 4, 30) == 0
    - task_id: mid/138
      prompt: Return a list of n delays that starts at first and doubles each time, with any delay above cap replaced by cap.
      code: |
        def retry_delay_schedule(first, cap, n):
            return [min(first * 2 ** i, cap) for i in range(n)]
      test_list:
        - assert retry_delay_schedule(1, 5, 5) == [1, 2, 4, 5, 5]
        - assert retry_delay_schedule(3, 100, 3) == [3, 6, 12]
        - assert retry_delay_schedule(2, 9, 0) == []
    - task_id: mid/139
      prompt: Return the list of payments that clear the integer debt when each equals payment except the last, which may be smaller. A debt of 0 needs no payments.
      code: |
        def instalment_amounts(debt, payment):
            full, rest = divmod(debt, payment)
            return [payment] * full + ([rest] if rest else [])
      test_list:
        - assert instalment_amounts(25, 10) == [10, 10, 5]
        - assert instalment_amounts(8, 4) == [4, 4]
        - assert instalment_amounts(0, 3) == []
    - task_id: mid/140
      prompt: A circular dial has positions 0 to size - 1. Return the fewest single steps, in either direction, from position a to position b.
      code: |
        def dial_clicks_between(a, b, size):
            gap = abs(a - b)
            return min(gap, size - gap)
      test_list:
        - assert dial_clicks_between(1, 9, 10) == 2
        - assert dial_clicks_between(2, 5, 12) == 3
        - assert dial_clicks_between(4, 4, 6) == 0
    - task_id: mid/141
      prompt: Return the 24-hour time, written HH:MM, that is the given number of minutes after clock, which has the same form. Wrap round at midnight.
      code: |
        def clock_after_delay(clock, minutes):
            total = (int(clock[:2]) * 60 + int(clock[3:]) + minutes) % 1440
            return f"{total // 60:02d}:{total % 60:02d}"
      test_list:
        - assert clock_after_delay("09:45", 30) == "10:15"
        - assert clock_after_delay("23:50", 15) == "00:05"
        - assert clock_after_delay("01:00", 120) == "03:00"
    - task_id: mid/142
      prompt: Return a person's age in completed years, given born and today as (year, month, day) tuples.
      code: |
        def age_on_date(born, today):
            return today[0] - born[0] - (today[1:] < born[1:])
      test_list:
        - assert age_on_date((2000, 6, 15), (2020, 6, 14)) == 19
        - assert age_on_date((2000, 6, 15), (2020, 6, 15)) == 20
        - assert age_on_date((1990, 1, 30), (1995, 2, 1)) == 5
    - task_id: mid/143
      prompt: Return the ratio of the positive integers width and height in lowest terms, as a string with a colon between the two numbers.
      code: |
        def reduced_aspect_label(width, height):
            from math import gcd
            d = gcd(width, height)
            return f"{width // d}:{height // d}"
      test_list:
        - assert reduced_aspect_label(800, 600) == "4:3"
        - assert reduced_aspect_label(50, 50) == "1:1"
        - assert reduced_aspect_label(9, 21) == "3:7"
    - task_id: mid/144
      prompt: Start on square 0 and move forward by each number in rolls, skipping any roll that would go past the square goal. Return the final square.
      code: |
        def board_square_after(rolls, goal):
            square = 0
            for roll in rolls:
                if square + roll <= goal:
                    square += roll
            return square
      test_list:
        - assert board_square_after([4, 5, 3, 1], 10) == 10
        - assert board_square_after([6, 6], 8) == 6
        - assert board_square_after([5], 3) == 0
    - task_id: mid/145
      prompt: Return the score for the list of booleans hits, where each True is worth its position, counted from 1, in the current unbroken run of True values and each False is worth 0.
      code: |
        def combo_bonus_score(hits):
            score = run = 0
            for hit in hits:
                run = run + 1 if hit else 0
                score += run
            return score
      test_list:
        - assert combo_bonus_score([True, True, False, True]) == 4
        - assert combo_bonus_score([False]) == 0
        - assert combo_bonus_score([True, True, True]) == 6
    - task_id: mid/146
      prompt: Return the sum of the non-empty list rolls, doubled if all the rolls are equal. If any roll is 1, return 0 instead.
      code: |
        def dice_score_unless_one(rolls):
            if 1 in rolls:
                return 0
            return sum(rolls) * (2 if len(set(rolls)) == 1 else 1)
      test_list:
        - assert dice_score_unless_one([3, 5]) == 8
        - assert dice_score_unless_one([4, 4]) == 16
        - assert dice_score_unless_one([6, 1, 6]) == 0
        - assert dice_score_unless_one([1, 1]) == 0
    - task_id: mid/147
      prompt: Pour amount into cups with the sizes in the list capacities, filling each before moving to the next. Return the list of how much each cup holds; any excess is lost.
      code: |
        def fill_cups_in_turn(capacities, amount):
            poured = []
            for capacity in capacities:
                poured.append(min(capacity, amount))
                amount -= poured[-1]
            return poured
      test_list:
        - assert fill_cups_in_turn([3, 4, 5], 6) == [3, 3, 0]
        - assert fill_cups_in_turn([2, 2], 9) == [2, 2]
        - assert fill_cups_in_turn([5], 0) == [0]
    - task_id: mid/148
      prompt: The non-empty dict depots maps names to (x, y) tuples. Return the name with the smallest Manhattan distance to the point x, y, taking the alphabetically first in a tie.
      code: |
        def nearest_depot_by_blocks(depots, x, y):
            return min(sorted(depots), key=lambda n: abs(depots[n][0] - x) + abs(depots[n][1] - y))
      test_list:
        - 'assert nearest_depot_by_blocks({"a": (0, 0), "b": (5, 5)}, 4, 3) == "b"'
        - 'assert nearest_depot_by_blocks({"q": (1, 0), "p": (0, 1)}, 0, 0) == "p"'
        - 'assert nearest_depot_by_blocks({"m": (2, 2), "n": (0, 3)}, 0, 0) == "n"'
    - task_id: mid/149
      prompt: Return the tuple (min x, min y, max x, max y) of the non-empty list of (x, y) tuples points, with each side moved outward by margin.
      code: |
        def padded_bounding_box(points, margin):
            xs, ys = zip(*points)
            return (min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin)
      test_list:
        - assert padded_bounding_box([(1, 5), (4, 2)], 1) == (0, 1, 5, 6)
        - assert padded_bounding_box([(3, 3)], 0) == (3, 3, 3, 3)
        - assert padded_bounding_box([(0, 0), (-2, 1)], 2) == (-4, -2, 2, 3)
    - task_id: mid/150
      prompt: Return a three-character string for digit, from 0 to 7, showing r, w and x for its bits of value 4, 2 and 1, and a hyphen for each bit that is not set.
      code: |
        def permission_letters(digit):
            return "".join(ch if digit & bit else "-" for ch, bit in zip("rwx", (4, 2, 1)))
      test_list:
        - assert permission_letters(5) == "r-x"
        - assert permission_letters(0) == "---"
        - assert permission_letters(6) == "rw-"
        - assert permission_letters(3) == "-wx"
    - task_id: mid/151
      prompt: Return the non-negative integer n as a string, unchanged below 1000, as whole thousands followed by k below a million, and otherwise as whole millions followed by M. Always round down.
      code: |
        def compact_view_count(n):
            if n < 1000:
                return str(n)
            if n < 1000000:
                return f"{n // 1000}k"
            return f"{n // 1000000}M"
      test_list:
        - assert compact_view_count(15900) == "15k"
        - assert compact_view_count(999) == "999"
        - assert compact_view_count(2700000) == "2M"
        - assert compact_view_count(1000) == "1k"
    - task_id: mid/152
      prompt: The string spec has the form NdS and means N dice, each numbered 1 to S. Return a tuple of the lowest and highest possible totals.
      code: |
        def dice_notation_bounds(spec):
            n, sides = map(int, spec.split("d"))
            return (n, n * sides)
      test_list:
        - assert dice_notation_bounds("2d6") == (2, 12)
        - assert dice_notation_bounds("1d20") == (1, 20)
        - assert dice_notation_bounds("10d4") == (10, 40)
    - task_id: mid/153
      prompt: Each string in the list scores holds goals scored, a hyphen and goals conceded. Return the total scored minus the total conceded.
      code: |
        def goal_margin_overall(scores):
            pairs = [score.split("-") for score in scores]
            return sum(int(a) - int(b) for a, b in pairs)
      test_list:
        - assert goal_margin_overall(["3-1", "0-1"]) == 1
        - assert goal_margin_overall([]) == 0
        - assert goal_margin_overall(["2-10", "1-1"]) == -8
    - task_id: mid/154
      prompt: A heater starts off, turns on at a temperature below low, turns off at one above high and otherwise keeps its state. Return a list of booleans saying whether it is on after each value in temps.
      code: |
        def thermostat_switch_log(temps, low, high):
            states, on = [], False
            for t in temps:
                on = t < low or (on and t <= high)
                states.append(on)
            return states
      test_list:
        - assert thermostat_switch_log([19, 17, 20, 23], 18, 22) == [False, True, True, False]
        - assert thermostat_switch_log([18], 18, 22) == [False]
        - assert thermostat_switch_log([0, 5, 6, 3], 1, 5) == [True, True, False, False]
    - task_id: mid/155
      prompt: Return whether the list of strings attempts contains at least limit "fail" entries in a row. limit is at least 1.
      code: |
        def locked_out_after(attempts, limit):
            run = 0
            for attempt in attempts:
                run = run + 1 if attempt == "fail" else 0
                if run >= limit:
                    return True
            return False
      test_list:
        - assert locked_out_after(["ok", "fail", "fail"], 2) == True
        - assert locked_out_after(["fail", "ok", "fail"], 2) == False
        - assert locked_out_after(["fail", "ok"], 1) == True
        - assert locked_out_after([], 1) == False
    - task_id: mid/156
      prompt: Return the list values with each None replaced by the mean of its two neighbours, rounded down. No None is at either end or next to another None.
      code: |
        def mended_sensor_gaps(values):
            return [
                (values[i - 1] + values[i + 1]) // 2 if v is None else v
                for i, v in enumerate(values)
            ]
      test_list:
        - assert mended_sensor_gaps([2, None, 6]) == [2, 4, 6]
        - assert mended_sensor_gaps([1, None, 4, None, 10]) == [1, 2, 4, 7, 10]
        - assert mended_sensor_gaps([0, 5]) == [0, 5]
    - task_id: mid/157
      prompt: Return a dict of the strings in the list args that start with two hyphens, mapping the name after the hyphens to the string after its equals sign, or to True if it has none.
      code: |
        def long_flags_given(args):
            flags = {}
            for arg in args:
                if arg.startswith("--"):
                    name, sign, value = arg[2:].partition("=")
                    flags[name] = value if sign else True
            return flags
      test_list:
        - 'assert long_flags_given(["--n=3", "file", "--fast"]) == {"n": "3", "fast": True}'
        - assert long_flags_given(["-v", "x"]) == {}
        - 'assert long_flags_given(["--dry-run"]) == {"dry-run": True}'
    - task_id: mid/158
      prompt: Return the list of strings lines with each string that ends in a plus sign joined to the next one, dropping that plus sign. The last string never ends in one.
      code: |
        def join_continued_lines(lines):
            joined = []
            for line in lines:
                if joined and joined[-1].endswith("+"):
                    joined[-1] = joined[-1][:-1] + line
                else:
                    joined.append(line)
            return joined
      test_list:
        - assert join_continued_lines(["ab+", "cd", "e"]) == ["abcd", "e"]
        - assert join_continued_lines(["a+", "b+", "c"]) == ["abc"]
        - assert join_continued_lines(["1+2", "x"]) == ["1+2", "x"]
    - task_id: mid/159
      prompt: Return the list of strings cells with each one that equals the original string just before it replaced by "ditto".
      code: |
        def ditto_marks_for(cells):
            return ["ditto" if i and c == cells[i - 1] else c for i, c in enumerate(cells)]
      test_list:
        - assert ditto_marks_for(["a", "a", "b"]) == ["a", "ditto", "b"]
        - assert ditto_marks_for(["x", "x", "x"]) == ["x", "ditto", "ditto"]
        - assert ditto_marks_for(["a", "b", "a"]) == ["a", "b", "a"]
    - task_id: mid/160
      prompt: Return the list titles sorted alphabetically, ignoring a leading "The " when comparing. The titles themselves are not changed.
      code: |
        def shelve_ignoring_the(titles):
            return sorted(titles, key=lambda t: t[4:] if t.startswith("The ") else t)
      test_list:
        - assert shelve_ignoring_the(["Moon", "The Cave", "Ash"]) == ["Ash", "The Cave", "Moon"]
        - assert shelve_ignoring_the(["The Zoo", "Up"]) == ["Up", "The Zoo"]
        - assert shelve_ignoring_the(["Theory", "The Sun"]) == ["The Sun", "Theory"]
