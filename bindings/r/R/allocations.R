#' A graph's allocations
#'
#' Where each tensor of a graph lies in memory, and when. The plot shows the memory that an [allocator][allocators] or a
#' [scheduler][schedulers] has planned: each tensor is a rectangle, as wide as its life and as high as its bytes.
#'
#' @param graph A graph. Only the one that its allocator or scheduler was last given has exact lifetimes.
#' @return A data frame of class `ggml_allocations`, with a row for each leaf and then each node:
#' - `tensor_id`, `tensor_name`, `op`, `type` and `shape`.
#' - `tensor_view_src_id` and `tensor_view_offs`: for a view, its source and the bytes into that.
#' - `buffer_id`, `buffer_name`, `offset` and `size`: its place, in bytes. A context's own memory is in no buffer.
#' - `first_use` and `last_use`: the nodes, from 0, between which the bytes are reserved.
#' - `storage`: `"input"`, `"output"` or `"transient"` if planned, else `"client"`, `"fused"` or `"unallocated"`.
#' - `scratch_offset` and `scratch_size`: the working memory of the node's kernel.
#'
#' What does not apply is `NA`. `plot()` invisibly returns the rectangles that it drew.
#' @examples
#' ctx <- ggml_init(no_alloc = TRUE)
#' x <- ggml_set_name(ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 256, 256), "x")
#' y <- ggml_add(ctx, ggml_mul_mat(ctx, ggml_exp(ctx, x), ggml_neg(ctx, x)), x)
#' graph <- ggml_build_forward_expand(ctx, y)
#' ggml_gallocr_alloc_graph(ggml_gallocr_new(), graph)
#' allocations <- ggml_graph_allocations(graph)
#' allocations[c("tensor_name", "op", "offset", "size", "first_use", "last_use")]
#' plot(allocations)
ggml_graph_allocations <- function(graph) {
  path <- tempfile(fileext = ".csv")
  on.exit(unlink(path))
  ggml_gallocr_export_allocs(path, graph)
  rows <- utils::read.csv(path, colClasses = "character", na.strings = character(), encoding = "UTF-8")
  numbers <- grep("offs|size|_use$", names(rows))
  rows[numbers] <- lapply(rows[numbers], as.numeric)
  optional <- c("tensor_view_src_id", "buffer_id", "buffer_name")
  rows[optional] <- lapply(rows[optional], function(text) replace(text, text %in% c("(nil)", ""), NA))
  # The file protects names from spreadsheets with an apostrophe.
  rows$tensor_name <- sub("^'", "", iconv(rows$tensor_name, "UTF-8", "UTF-8", sub = "byte"))
  structure(rows, class = c("ggml_allocations", "data.frame"))
}

storage_colours <- c(input = "#56B4E9", output = "#009E73", transient = "#E69F00", scratch = "#BBBBBB")

planned_rectangles <- function(rows) {
  planned <- rows[rows$storage %in% names(storage_colours) & is.na(rows$tensor_view_src_id), ]
  if (nrow(planned) == 0) fail("no memory has been planned: give the graph to an allocator or a scheduler first")
  columns <- c("tensor_name", "storage", "first_use", "last_use", "offset", "size")
  rectangles <- as.data.frame(planned)[planned$buffer_id == planned$buffer_id[1], columns]
  node <- cumsum(rows$op != "NONE") - 1
  scratch <- data.frame("", "scratch", node, node, rows$scratch_offset, rows$scratch_size)
  rbind(rectangles, structure(scratch, names = columns)[!is.na(rows$scratch_size), ])
}

#' @rdname ggml_graph_allocations
#' @param x What `ggml_graph_allocations()` returned.
#' @param ... For [graphics::title()], such as `main`.
#' @export
plot.ggml_allocations <- function(x, ...) {
  boxes <- planned_rectangles(x)
  top <- max(boxes$offset + boxes$size, 1)
  units <- c(bytes = 1, KiB = 1024, MiB = 1024^2, GiB = 1024^3)
  unit <- units[findInterval(top, units)]
  left <- boxes$first_use - 0.5
  right <- boxes$last_use + 0.5
  low <- boxes$offset / unit
  high <- low + boxes$size / unit

  graphics::plot.new()
  graphics::plot.window(range(left, right), c(0, 1.1 * top / unit))
  graphics::rect(left, low, right, high, col = storage_colours[boxes$storage], border = "grey30", lwd = 0.5)
  fits <- graphics::strwidth(boxes$tensor_name) < right - left & graphics::strheight("X") < high - low
  graphics::text((left + right) / 2, (low + high) / 2, ifelse(fits, boxes$tensor_name, ""), cex = 0.8)
  graphics::axis(1, at = unique(round(graphics::axTicks(1))))
  graphics::axis(2, las = 1)
  labels <- utils::modifyList(list(xlab = "Node", ylab = sprintf("Offset (%s)", names(unit))), list(...))
  do.call(graphics::title, labels)
  shown <- storage_colours[names(storage_colours) %in% boxes$storage]
  graphics::legend("top", names(shown), fill = shown, horiz = TRUE, bty = "n")
  invisible(boxes)
}
