# OLMo's nine core tasks, and the mean of their primary metrics.
kind: suite
tasks: [arc_easy, arc_challenge, boolq, copa, hellaswag, openbookqa, piqa, sciq, winogrande]
