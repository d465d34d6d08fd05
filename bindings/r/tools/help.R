# What the `@eval` tags in R/ call, to write the parts of help pages that follow from the table of functions.

# Arguments that share a description are separated by commas. A page can describe the first of them otherwise.
glossary <- c(
  "ctx" = "A context.",
  "mem_size" = "The context's size, in bytes.",
  "no_alloc" = "Whether to leave new tensors without memory, for a buffer, allocator or scheduler to give.",
  "extra_mb" = "MB to add, for results and graphs.",
  "expr" = "An expression.",
  "tensor" = "A tensor.",
  "a,b" = "Tensors.",
  "src" = "A tensor.",
  "dst" = "The tensor to write.",
  "name" = "A name.",
  "type,dst_type" = "A `GGML_TYPE_` [constant][constants], or a type's name.",
  "ftype" = "The number of a file type.",
  "ne" = "The lengths of the axes.",
  "ne0,ne1,ne2,ne3" = "The lengths of the axes, of which the first varies fastest.",
  "nb1,nb2,nb3" = "The bytes between neighbours along axes 1, 2 and 3.",
  "axis0,axis1,axis2,axis3" = "Where each axis of `a` goes, from 0.",
  "dim" = "An axis, from 0.",
  "offset" = "Bytes from the tensor's start.",
  "size" = "A number of bytes.",
  "n_elements" = "A number of elements.",
  "i0,i1,i2,i3" = "Positions, from 0.",
  "i" = "A position, from 0. Negative ones count from the end.",
  "index,buffer_id" = "A position, from 0.",
  "data" = "A numeric vector or array.",
  "value,s,bias" = "A number.",
  "min_val,max_val" = "The limits.",
  "start,stop,step" = "Where the numbers start and stop, and how far apart they are.",
  "negative_slope" = "The factor for negative elements.",
  "inplace" = "Whether to write over `a`.",
  "swapped" = "Whether the halves change places.",
  "order" = "A `GGML_SORT_ORDER_` constant.",
  "eps" = "A small number that keeps the divisor from zero.",
  "n_groups" = "The number of groups along axis 2.",
  "mask" = "A tensor to add to the scores, or `NULL`. For attention it is F16.",
  "scale" = "A factor for the scores.",
  "max_bias" = "If positive, the mask is multiplied by each head's ALiBi slope.",
  "logit_softcap" = "If not 0, the scores are squeezed with `tanh` to within this.",
  "q,k,v" = "Queries, keys and values. Their axes are features, tokens, heads and batch.",
  "as" = "A tensor of matrices, along axis 2.",
  "ids" = "An I32 tensor of positions, from 0.",
  "n_past" = "The number of earlier tokens.",
  "p0,p1,p2,p3" = "The padding along each axis.",
  "shift0,shift1,shift2,shift3" = "How far to move along each axis.",
  "s0,s1,stride" = "The strides.",
  "d0,d1" = "The dilations.",
  "k0,k1" = "The window's lengths.",
  "is_2D" = "Whether patches have two axes.",
  "scale_factor" = "A whole number.",
  "w" = "The side of a window.",
  "w0,h0" = "The image's width and height.",
  "c" = "A tensor of divisors for the frequencies, or `NULL`.",
  "n_dims" = "How many features to rotate.",
  "sections" = "How many pairs of features follow each of the four positions.",
  "freq_base" = "The base of the frequencies.",
  "freq_scale" = "A factor for the positions.",
  "attn_factor" = "A factor for the result.",
  "n_ctx_orig,ext_factor,beta_fast,beta_slow" = "YaRN's parameters. It is off while `ext_factor` is 0.",
  "timesteps" = "A vector tensor.",
  "max_period" = "The longest period.",
  "qh,kh" = "The numbers of queries and of keys, which must be equal.",
  "pw,ph" = "Tensors of the terms for width and for height.",
  "graph" = "A graph.",
  "leafs" = "A graph or `NULL`. Nodes that it lacks are dashed.",
  "filename,path" = "A file's name.",
  "n_threads,n" = "A number of threads. Where 0 is allowed, it follows [ggml_set_n_threads()].",
  "backend,backend_src,backend_dst" = "A back end.",
  "backends" = "A list of back ends, best first.",
  "params" = "Ignored.",
  "parallel,graph_size" = "Accepted for compatibility: a scheduler takes graphs of any size.",
  "device" = "A device.",
  "reg" = "A registry entry.",
  "buft" = "A kind of memory.",
  "buffer" = "A buffer.",
  "buffers" = "A list of buffers.",
  "usage" = "What one of the `ggml_backend_buffer_usage_` functions returns.",
  "galloc" = "A graph allocator.",
  "sched" = "A scheduler.",
  "plan" = "A plan.",
  "event" = "An event.",
  "src_data" = "The numbers, row after row.",
  "raw_data" = "A raw vector of blocks.",
  "nrows,n_rows" = "The number of rows.",
  "n_per_row" = "The length of a row, which must be whole blocks.",
  "imatrix" = "The importance of each position in a row, or `NULL`.",
  "grid_size" = "Ignored.",
  "opt_ctx" = "An optimiser.",
  "dataset" = "A data set.",
  "result,result_train,result_eval" = "A record of batches.",
  "ctx_compute" = "The context of the graph.",
  "inputs,outputs" = "The tensors at the graph's ends, with a point for each place along their last axis.",
  "loss_type" = "What one of the `ggml_opt_loss_type_` functions returns.",
  "optimizer,optimizer_type" = "What one of the `ggml_opt_optimizer_type_` functions returns."
)

usage_of <- function(name) {
  arguments <- formals(get(name, package))
  defaults <- vapply(arguments, deparse1, "")
  # Tildes stand for the spaces at which a line must not break.
  spelt <- chartr(" ", "~", paste0(names(arguments), ifelse(nzchar(defaults), " = ", ""), defaults))
  chartr("~", " ", strwrap(sprintf("%s(%s)", name, toString(spelt)), width = 80, exdent = 2))
}

parameter_tags <- function(names, overrides) {
  arguments <- unique(unlist(lapply(mget(names, package), function(f) names(formals(f)))))
  if (is.null(arguments)) return(NULL)
  groups <- c(strsplit(names(glossary), ","), as.list(names(overrides)))
  group_of <- vapply(arguments, function(argument) Position(function(group) argument %in% group, groups), 1L)
  stopifnot(!anyNA(group_of))
  describe <- function(members) {
    texts <- c(overrides[names(overrides) %in% members], c(glossary, overrides)[group_of[members[1]]])
    paste("@param", paste(members, collapse = ","), texts[[1]])
  }
  vapply(split(arguments, factor(group_of, unique(group_of))), describe, "", USE.NAMES = FALSE)
}

# `...` describes arguments, and `also` names more functions, which the page's text explains.
help_for <- function(topic, ..., also = NULL) {
  rows <- lapply(package$function_table[[topic]], package$parse_row)
  names <- c(unlist(lapply(rows, `[[`, "names")), also)
  c(
    paste("@aliases", paste(names, collapse = " ")),
    "@usage", unlist(lapply(names, usage_of)),
    parameter_tags(names, c(...)),
    "@section Functions:",
    vapply(rows, function(row) sprintf("- `%s()`: %s", row$names[1], row$help), "")
  )
}

help_for_ops <- function(topic, ...) {
  c(
    help_for(topic, ...),
    "@return A tensor in `ctx`, which has its values once its [graph][graphs] has been computed. Where there is an",
    "`_inplace` form, that returns a view of `a`, and computing it writes over `a`."
  )
}

help_for_constants <- function() {
  names <- names(package$constants)
  c(paste("@aliases", paste(names, collapse = " ")), "@docType data", "@usage", names, "@format Integers.")
}
