// JupyterLite's kernel imports this in place of Pyodide. It starts Pyodide with our wheels added to
// its lock file, so that `import teachgrad` fetches them, and it starts Graphviz.

const here = (path) => new URL(path, import.meta.url).href;
const json = async (url) => (await fetch(url)).json();

export async function loadPyodide(options) {
  const site = await json(here("runtime.json"));
  const base = here(site.pyodide);
  // Graphviz starts asynchronously. After that it renders synchronously, as Python needs.
  const graphviz = import(here(site.graphviz)).then((viz) => viz.instance());
  graphviz.catch(() => {}); // reported by the first drawing
  const [real, lock] = await Promise.all([
    import(`${base}pyodide.mjs`),
    json(`${base}pyodide-lock.json`),
  ]);
  for (const wheel of site.wheels) {
    lock.packages[wheel.name] = { ...wheel, file_name: here(wheel.file_name) };
  }
  const pyodide = await real.loadPyodide({
    ...options,
    indexURL: base,
    packageBaseUrl: base,
    lockFileContents: lock,
  });

  const viz = await graphviz.catch(() => null);
  if (viz) pyodide.registerJsModule("teachgrad_graphviz", { svg: (dot) => viz.renderString(dot, { format: "svg" }) });

  // The kernel fetches what a cell imports. Charts need matplotlib with no import in the cell.
  const fromImports = pyodide.loadPackagesFromImports;
  pyodide.loadPackagesFromImports = async (code, ...rest) => {
    if (lock.packages.matplotlib && /\b(plots|watch)\b/.test(code)) {
      await fromImports("import matplotlib", ...rest);
    }
    return fromImports(code, ...rest);
  };
  return pyodide;
}
