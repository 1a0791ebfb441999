# 20 very easy Python functions, model-written. Each has a reference solution.
kind: code
samples: 10
max_new_tokens: 128
decontaminate: {text: [prompt], code: [code]}
data:
  rows:
    - task_id: smoke/1
      prompt: Return the sum of a and b.
      code: |
        def add_two(a, b):
            return a + b
      test_list:
        - assert add_two(2, 3) == 5
        - assert add_two(-4, 1) == -3
        - assert add_two(10, 0) == 10
    - task_id: smoke/2
      prompt: Return n multiplied by two.
      code: |
        def double_it(n):
            return n * 2
      test_list:
        - assert double_it(4) == 8
        - assert double_it(-3) == -6
        - assert double_it(11) == 22
    - task_id: smoke/3
      prompt: Return the square of n.
      code: |
        def squared(n):
            return n * n
      test_list:
        - assert squared(3) == 9
        - assert squared(-5) == 25
        - assert squared(12) == 144
    - task_id: smoke/4
      prompt: Return True if n is even, and False if it is odd.
      code: |
        def is_even_number(n):
            return n % 2 == 0
      test_list:
        - assert is_even_number(4) == True
        - assert is_even_number(7) == False
        - assert is_even_number(0) == True
        - assert is_even_number(-3) == False
    - task_id: smoke/5
      prompt: Return True if n is below zero, and False otherwise.
      code: |
        def is_negative(n):
            return n < 0
      test_list:
        - assert is_negative(-2) == True
        - assert is_negative(5) == False
        - assert is_negative(0) == False
        - assert is_negative(-10) == True
    - task_id: smoke/6
      prompt: Return the larger of a and b.
      code: |
        def larger_of(a, b):
            return max(a, b)
      test_list:
        - assert larger_of(3, 8) == 8
        - assert larger_of(9, 2) == 9
        - assert larger_of(-4, -6) == -4
    - task_id: smoke/7
      prompt: Return the sum of the numbers in the list.
      code: |
        def list_total(numbers):
            return sum(numbers)
      test_list:
        - assert list_total([1, 2, 3]) == 6
        - assert list_total([]) == 0
        - assert list_total([10, -2, 7]) == 15
    - task_id: smoke/8
      prompt: Return the smallest number in the list.
      code: |
        def smallest_in(numbers):
            return min(numbers)
      test_list:
        - assert smallest_in([4, 1, 7]) == 1
        - assert smallest_in([9]) == 9
        - assert smallest_in([3, 0, -5]) == -5
    - task_id: smoke/9
      prompt: Return the average of the numbers in the list.
      code: |
        def mean_of(numbers):
            return sum(numbers) / len(numbers)
      test_list:
        - assert mean_of([2, 4, 6]) == 4
        - assert mean_of([1, 2]) == 1.5
        - assert mean_of([10]) == 10
    - task_id: smoke/10
      prompt: Return the last item of the list.
      code: |
        def last_item(items):
            return items[-1]
      test_list:
        - assert last_item([5, 6, 7]) == 7
        - assert last_item(['x']) == 'x'
        - assert last_item([9, 3]) == 3
    - task_id: smoke/11
      prompt: Return how many items the list has.
      code: |
        def item_count(items):
            return len(items)
      test_list:
        - assert item_count([7, 8, 9]) == 3
        - assert item_count([]) == 0
        - assert item_count(['a', 'b']) == 2
    - task_id: smoke/12
      prompt: Return the numbers sorted from smallest to largest.
      code: |
        def in_order(numbers):
            return sorted(numbers)
      test_list:
        - assert in_order([3, 1, 2]) == [1, 2, 3]
        - assert in_order([]) == []
        - assert in_order([5, 9, -1, 5]) == [-1, 5, 5, 9]
    - task_id: smoke/13
      prompt: Return a list of the numbers that are above zero.
      code: |
        def only_positive(numbers):
            return [n for n in numbers if n > 0]
      test_list:
        - assert only_positive([1, -2, 3]) == [1, 3]
        - assert only_positive([0, -1]) == []
        - assert only_positive([4, 2]) == [4, 2]
    - task_id: smoke/14
      prompt: Return the string text reversed.
      code: |
        def backwards(text):
            return text[::-1]
      test_list:
        - assert backwards('kiln') == 'nlik'
        - assert backwards('') == ''
        - assert backwards('stop it') == 'ti pots'
    - task_id: smoke/15
      prompt: Return text in upper case.
      code: |
        def shout(text):
            return text.upper()
      test_list:
        - assert shout('clay') == 'CLAY'
        - assert shout('Hot 2') == 'HOT 2'
        - assert shout('') == ''
    - task_id: smoke/16
      prompt: Return the number of words in text.
      code: |
        def word_total(text):
            return len(text.split())
      test_list:
        - assert word_total('fire the pot') == 3
        - assert word_total('one') == 1
        - assert word_total('a b c d e') == 5
    - task_id: smoke/17
      prompt: Return the words joined into one string, with a space between them.
      code: |
        def join_with_spaces(words):
            return ' '.join(words)
      test_list:
        - assert join_with_spaces(['red', 'clay']) == 'red clay'
        - assert join_with_spaces(['x']) == 'x'
        - assert join_with_spaces(['a', 'b', 'c']) == 'a b c'
    - task_id: smoke/18
      prompt: Return True if text is a palindrome, and False otherwise.
      code: |
        def reads_both_ways(text):
            return text == text[::-1]
      test_list:
        - assert reads_both_ways('level') == True
        - assert reads_both_ways('glaze') == False
        - assert reads_both_ways('abba') == True
        - assert reads_both_ways('abca') == False
    - task_id: smoke/19
      prompt: Return the factorial of n.
      code: |
        def factorial_of(n):
            result = 1
            for factor in range(2, n + 1):
                result *= factor
            return result
      test_list:
        - assert factorial_of(4) == 24
        - assert factorial_of(0) == 1
        - assert factorial_of(6) == 720
    - task_id: smoke/20
      prompt: Return True if n is a prime number, and False otherwise.
      code: |
        def is_prime_number(n):
            return n > 1 and all(n % d for d in range(2, n))
      test_list:
        - assert is_prime_number(7) == True
        - assert is_prime_number(9) == False
        - assert is_prime_number(1) == False
        - assert is_prime_number(2) == True
