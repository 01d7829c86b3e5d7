# Times a peer. Arguments: its script, a file of doubles, their number of columns, the report file.
# The script sees the matrix `data`, and defines `run`, which returns estimates and their errors.
args <- commandArgs(trailingOnly = TRUE)
data <- matrix(readBin(args[2], "double", file.size(args[2]) / 8), ncol = as.integer(args[3]))
suppressPackageStartupMessages(source(args[1]))
times <- numeric(4)
for (i in 1:4) times[i] <- system.time(answer <- run())[["elapsed"]]
jsonlite::write_json(
  list(first = times[1], times = times[-1], answer = unname(answer)),
  args[4], auto_unbox = TRUE, digits = NA
)
