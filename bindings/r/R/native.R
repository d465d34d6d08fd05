# Calling the library, and signalling conditions.

settings <- list2env(list(warn_in_r = TRUE))

native <- function(name, ...) {
  value <- .Call(call_library, name, list(...))
  if (is.list(value) && inherits(value, "tenon_outcome")) value <- report(value)
  if (is.null(value)) invisible() else value
}

report <- function(outcome) {
  cat(outcome$output)
  if (nzchar(outcome$warning)) warn(without_newline(outcome$warning))
  if (nzchar(outcome$error)) fail("%s", without_newline(outcome$error))
  outcome$value
}

without_newline <- function(text) sub("\n$", "", iconv(text, "UTF-8", "UTF-8", sub = "byte"))

# The call by which the user entered the package.
entry_call <- function() {
  parents <- sys.parents()
  frame <- sys.nframe()
  while (parents[frame] > 0 && parents[frame] < frame && identical(topenv(sys.frame(parents[frame])), topenv())) {
    frame <- parents[frame]
  }
  sys.call(frame)
}

fail <- function(pattern, ...) {
  stop(errorCondition(sprintf(pattern, ...), class = "tenon_error", call = entry_call()))
}

warn <- function(text) {
  if (settings$warn_in_r) {
    warning(warningCondition(text, class = "tenon_warning", call = entry_call()))
  } else {
    writeLines(text, stderr())
  }
}

check_number <- function(value, least = -Inf, most = Inf, name = deparse(substitute(value))) {
  if (!is.numeric(value) || length(value) != 1 || is.na(value)) fail("`%s` must be a single number, and not NA", name)
  if (value < least || value > most) fail("`%s` must be from %s to %s, not %s", name, least, most, value)
  value
}

check_flag <- function(value) {
  if (!isTRUE(value) && !isFALSE(value)) fail("`%s` must be TRUE or FALSE", deparse(substitute(value)))
  value
}

check_string <- function(value) {
  if (!is.character(value) || length(value) != 1 || is.na(value)) {
    fail("`%s` must be a single string", deparse(substitute(value)))
  }
  value
}
