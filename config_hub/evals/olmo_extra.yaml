# OLMo's six further tasks. They are noisy: compare each with its chance and majority baselines.
kind: suite
tasks: [headqa_en, logiqa, mrpc, qnli, wic, wnli]
