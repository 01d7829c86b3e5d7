# A loop over R's bare fitters. Columns: data set, time, event, covariates.
library(survival)
cox <- startsWith(variant, "Cox")
control <- if (cox) coxph.control() else survreg.control()
prepared <- function(x, time, event) {
  if (cox) list(x, cbind(time, event)) else list(cbind(1, x), cbind(log(time), event))
}
one <- function(d) {
  if (cox) {
    fit <- coxph.fit(d[[1]], d[[2]], NULL, NULL, NULL, control, NULL, "efron", NULL, resid = FALSE)
    return(c(fit$coefficients[1], sqrt(fit$var[1, 1])))
  }
  fit <- survreg.fit(d[[1]], d[[2]], NULL, NULL, NULL, control, "extreme")
  c(fit$coefficients[2], sqrt(fit$var[2, 2]))
}
sets <- lapply(split(seq_len(nrow(data)), data[, 1]), function(rows) {
  prepared(data[rows, -(1:3), drop = FALSE], data[rows, 2], data[rows, 3])
})
rows <- nrow(data) / length(sets)
columns <- ncol(data) - 3
drawn <- function(d) {
  x <- matrix(rnorm(rows * columns), rows)
  life <- rweibull(rows, 1.5, exp(x %*% seq(0.5, -0.5, length.out = columns)))
  censoring <- rexp(rows, 0.4)
  one(prepared(x, pmin(life, censoring), life <= censoring))
}
run <- function() vapply(sets, if (endsWith(variant, "study")) drawn else one, numeric(2))
