# R's bare survreg.fit. Columns: time, event, covariates.
library(survival)
errors <- switch(variant, LogNormal = "gaussian", LogLogistic = "logistic", "extreme")
run <- function() {
  fit <- survreg.fit(
    cbind(1, data[, -(1:2)]), cbind(log(data[, 1]), data[, 2]),
    weights = NULL, offset = NULL, init = NULL, controlvals = survreg.control(), dist = errors,
    scale = as.numeric(variant == "Exponential")
  )
  rbind(fit$coefficients, sqrt(diag(fit$var)))[, 2:(ncol(data) - 1)]
}
