# Times a peer. Arguments: its script, a file of doubles, their number of columns, a variant, and the
# report file. The script sees `data` and `variant`, and defines `run`, which returns its answer.
args <- commandArgs(trailingOnly = TRUE)
data <- matrix(readBin(args[2], "double", file.size(args[2]) / 8), ncol = as.integer(args[3]))
variant <- args[4]
suppressPackageStartupMessages(source(args[1]))
timed <- function() {
  gc()
  start <- Sys.time()
  answer <<- run()
  as.numeric(Sys.time() - start, units = "secs")
}
first <- timed()
# A slow peer's first call stands for its later ones too.
later <- if (first > 5) c(first, first) else replicate(if (first < 0.2) 15 else 3, timed())
jsonlite::write_json(
  list(first = first, times = later, answer = unname(answer)),
  args[5], auto_unbox = TRUE, digits = NA
)
