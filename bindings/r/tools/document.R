# Writes NAMESPACE and man/ from the comments in R/ and the table of functions. Run it in the package's folder.
# With --check it changes nothing, and fails if they are out of date.

source("tools/help.R")

# Sourcing is enough, and needs no compiled code.
package <- new.env()
for (file in sort(list.files("R", full.names = TRUE), method = "radix")) {
  sys.source(file, package, toplevel.env = globalenv())
}

checking <- "--check" %in% commandArgs()
folder <- if (checking) tempdir() else "."
if (checking) invisible(file.copy(c("DESCRIPTION", "NAMESPACE", "R", "man"), folder, recursive = TRUE))
options(warn = 2)
roxygen2::roxygenise(folder, load_code = function(path) package)

for (path in c("NAMESPACE", "man")) {
  if (system2("diff", c("-r", path, file.path(folder, path))) != 0) stop(path, " is out of date: run make format")
}
