"""Problems, quizzes and the diagnosis of wrong answers.

diagnose.py         `tg.diagnose`, with answers, verdict, follow_up, views and pictures
rerun.py            a backward pass with one rule swapped
mistakes.py         the known mistakes; their rules are in wrong_rules
problems.py         `tg.problem`; generate makes its graph from the seed
quiz.py             `tg.quiz`, with rounding
exercise.py         `tg.exercise`, with calls, forms and quoting
engine_check.py     `tg.check_engine`, with engine_trials, engine_faults and engine_probes
backward_check.py   `tg.check_backward`, with layer and backward_causes
code_mistakes.py    the mistakes that only `check_backward` tries; their rules are in code_rules
"""
