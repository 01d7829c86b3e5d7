# R's bare coxph.fit. Columns: time, event, covariates.
library(survival)
x <- data[, -(1:2), drop = FALSE]
run <- function() {
  fit <- coxph.fit(
    x, data[, 1:2], strata = NULL, offset = NULL, init = NULL, control = coxph.control(),
    weights = NULL, method = "efron", rownames = NULL, resid = FALSE
  )
  rbind(fit$coefficients, sqrt(diag(fit$var)))
}
