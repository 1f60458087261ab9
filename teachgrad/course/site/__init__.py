"""`teachgrad site`: the course as a static JupyterLite site.

build.py     run JupyterLite's build, and put the result in place
handouts.py  the notebooks and data to publish, with no answer among them
runtime.py   Pyodide, Graphviz and the wheels that the browser loads
loader.js    starts those in the browser
"""
