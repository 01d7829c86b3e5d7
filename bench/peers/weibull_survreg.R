# R's bare survreg.fit. Arguments: data file (doubles: time, event, covariates), rows, report file.
library(survival)
args <- commandArgs(trailingOnly = TRUE)
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), nrow = as.integer(args[2]))
run <- function() {
  survreg.fit(
    cbind(1, data[, -(1:2)]), cbind(log(data[, 1]), data[, 2]),
    weights = NULL, offset = NULL, init = NULL, controlvals = survreg.control(), dist = "extreme"
  )
}
times <- numeric(3)
for (i in 1:3) times[i] <- system.time(fit <- run())[["elapsed"]]
covariates <- 2:(ncol(data) - 1)
answer <- rbind(fit$coefficients[covariates], sqrt(diag(fit$var))[covariates])
jsonlite::write_json(
  list(first = times[1], times = times[-1], answer = unname(answer)),
  args[3], auto_unbox = TRUE, digits = NA
)
