"""The command line, and notebooks as files.

cli.py          the arguments of `teachgrad lab`, `site`, `assign` and `check`
lab.py          copy the course and open it
site/           write the course as a static site
notebooks.py    read a notebook, and tell answers from checks
assign.py       make the student's copy of a key

`teachgrad check`, in the order of its work:

submissions.py  the files handed in, in folders and zips, and whose they are
batch.py        check a class, and stop cleanly
check.py        check a student, and a notebook
key.py          put a key's checks and locked cells into a submission
data.py         copy the files that a notebook names
runner.py       run one notebook under nbval, in a process of its own
plugin.py       the part of the runner that is inside that process
judge.py        from what each cell did to each task's mark
report.py       results as text and as CSV
feedback.py     a page for each student
"""

import sys

# nbformat's jsonschema loads this if it can. That takes seconds, and no notebook needs it.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
