"""Run the code in the manual's pages and in the docstrings. `make docs` calls this.

The gallery runs the examples, and .ci/run runs the README from a built wheel.
"""

import doctest
import io
import re
import warnings
from contextlib import redirect_stdout
from pathlib import Path

from matplotlib import pyplot

import sklearn_sparse
from sklearn_sparse import decomposition, plot, priors

pyplot.switch_backend("agg")
for category in UserWarning, RuntimeWarning, FutureWarning:  # a reader would see these
    warnings.simplefilter("error", category)

for page in sorted(Path(__file__).parent.glob("**/*.md")):
    text, names = page.read_text(encoding="utf-8"), {}
    for block in re.finditer(r"```python\n(.*?)```", text, re.DOTALL):
        lines_before = "\n" * text.count("\n", 0, block.start(1))  # so that errors name the line
        with redirect_stdout(io.StringIO()):
            exec(compile(lines_before + block[1], page, "exec"), names)

runner = doctest.DocTestRunner()
for module in sklearn_sparse, decomposition, priors, plot:
    for name in module.__all__:
        text = getattr(module, name).__doc__
        runner.run(doctest.DocTestParser().get_doctest(text, {}, name, None, 0))
raise SystemExit(runner.failures > 0)
