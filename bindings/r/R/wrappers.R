# Turns the table of R/functions.R into functions, when the package is installed.

# The formal arguments that a call such as f(a, b = 1) spells.
formals_of <- function(call) {
  arguments <- as.list(call)[-1]
  labels <- if (is.null(names(arguments))) character(length(arguments)) else names(arguments)
  expand <- function(argument, label) {
    if (nzchar(label)) return(structure(list(argument), names = label))
    name <- as.character(argument)
    if (name %in% names(argument_groups)) return(argument_groups[[name]])
    structure(formals(function(without_default) NULL), names = name)
  }
  do.call(c, c(list(list()), unname(Map(expand, arguments, labels))))
}

# A row of the table as a list. `arguments` is NULL for a function written in R.
parse_row <- function(row) {
  signature <- row[[2]]
  mark <- ""
  if (is.call(signature) && identical(signature[[1]], quote(`+`))) {
    mark <- as.character(signature[[3]])
    signature <- signature[[2]]
  }
  name <- as.character(as.list(signature)[[1]])
  list(
    names = c(name, if (mark == "inplace") paste0(name, "_inplace")),
    arguments = if (is.call(signature)) formals_of(signature),
    mark = mark,
    help = row[[3]]
  )
}

bound_rows <- function() {
  rows <- lapply(unlist(function_table, use.names = FALSE), parse_row)
  Filter(function(row) !is.null(row$arguments), rows)
}

make_wrapper <- function(name, row, home) {
  arguments <- lapply(names(row$arguments), as.name)
  call <- as.call(c(quote(native), name, arguments))
  body <- switch(row$mark,
    flag = call("as.logical", call),
    chained = call("{", call, call("invisible", arguments[[1]])),
    call
  )
  as.function(c(row$arguments, body), envir = home)
}

local({
  home <- parent.env(environment())
  for (row in bound_rows()) {
    for (name in row$names) assign(name, make_wrapper(name, row, home), envir = home)
  }
})
