#' Generate text
#'
#' `tenon_generate()` continues texts with a language model. `tenon_model()` loads a model, to use it more than once.
#'
#' The filters `top_k`, `top_p` and `min_p` apply in that order, and then the temperature. No chat template is applied.
#'
#' @param model A GGUF file, a Hugging Face folder, or a name on the Hugging Face hub such as
#'   `"HuggingFaceTB/SmolLM2-135M-Instruct"`, which is downloaded and converted once. For `tenon_generate()`, also what
#'   `tenon_model()` returned.
#' @param prompt The texts to continue, each by itself.
#' @param max_tokens The most tokens to add. There are fewer if the model ends the text, or its context is full.
#' @param temperature Higher is more varied. 0 always takes the likeliest token.
#' @param top_k Keeps this many of the likeliest tokens; 0 keeps all.
#' @param top_p Keeps the fewest tokens whose probabilities add up to this.
#' @param min_p Keeps the tokens that are at least this fraction as likely as the likeliest.
#' @param seed For the random choices. By default it is drawn from R's generator, so [set.seed()] fixes the text.
#' @param stream Whether to print the text as it comes.
#' @param type A quantisation to convert the model to, such as `"q4_k_m"`. By default a GGUF file and a local folder
#'   keep their precision, and a model from the hub becomes `"q8_0"`.
#' @param device The name of one of the [devices].
#' @return `tenon_generate()` returns what follows each prompt, invisibly if it has been printed. `tenon_model()`
#'   returns a handle.
#' @examples
#' \dontrun{
#' tenon_generate("HuggingFaceTB/SmolLM2-135M-Instruct", "The capital of France is", max_tokens = 16)
#' }
tenon_generate <- function(model, prompt, max_tokens = 128, temperature = 0.8, top_k = 40, top_p = 0.95, min_p = 0.05,
                           seed = NULL, stream = FALSE) {
  if (!is.character(prompt) || anyNA(prompt)) fail("`prompt` must be a character vector without NA")
  if (!inherits(model, "tenon_model")) model <- tenon_model(model)
  texts <- character(length(prompt))
  for (i in seq_along(prompt)) {
    chosen <- if (is.null(seed)) sample.int(.Machine$integer.max, 1) else seed
    texts[i] <- continue_text(model, prompt[i], max_tokens, temperature, top_k, top_p, min_p, chosen, stream)
    if (stream) cat("\n")
  }
  names(texts) <- names(prompt)
  if (check_flag(stream)) invisible(texts) else texts
}

#' @rdname tenon_generate
tenon_model <- function(model, type = NULL, device = "CPU") load_model(model_file(model, type), device)

model_file <- function(model, type) find_model(path.expand(check_string(model)), if (is.null(type)) "" else type)

#' A model's memory plan
#'
#' The bytes that a model and one text will take, worked out from the model's header without loading it.
#'
#' @inheritParams tenon_generate
#' @param model A GGUF file, a Hugging Face folder, or a name on the Hugging Face hub.
#' @param context The most tokens in the text. By default 4,096, or the model's own context if that is less.
#' @param batch The tokens of a prompt that are computed at once.
#' @param cache_type The name of the type in which keys and values are kept.
#' @param flash_attention Whether attention is computed without storing its scores.
#' @param fit A number of bytes. The plan is then for the largest context that fits in them, up to `context` or the
#'   model's own.
#' @return A data frame with a row for each `device`: the `context`, and the bytes of `weights`, `kv_cache`,
#'   `recurrent_state`, `compute` and their `total`.
#' @examples
#' \dontrun{
#' tenon_plan("model.gguf", fit = 8 * 1024^3, cache_type = "q8_0")
#' }
tenon_plan <- function(model, context = NULL, batch = 512, cache_type = "f16", flash_attention = TRUE, fit = NULL,
                       type = NULL, device = "CPU") {
  plan <- plan_model(model_file(model, type), device, context, batch, cache_type, flash_attention, fit)
  bytes <- do.call(rbind, lapply(plan$devices, unlist))
  data.frame(device = rownames(bytes), context = plan$context, bytes, total = rowSums(bytes), row.names = NULL)
}
