// Run pytest in Pyodide, on this folder. The arguments are a folder of packages, and then pytest's.
const [wheels, ...options] = process.argv.slice(2);

require("pyodide").loadPyodide().then((pyodide) => {
  pyodide.mountNodeFS("/project", process.cwd());
  pyodide.mountNodeFS("/wheels", wheels);
  pyodide.FS.chdir("/project");
  pyodide.runPython("import sys; sys.path += ['/project', '/wheels']");
  process.exit(pyodide.runPython(`import pytest; int(pytest.main(${JSON.stringify(options)}))`));
});
