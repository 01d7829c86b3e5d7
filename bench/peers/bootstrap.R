# 1,000 resamples through R's bare fitters. Columns: time, event, covariates.
library(survival)
one <- function(rows) {
  x <- data[rows, -(1:2)]
  if (variant == "Cox") {
    return(coxph.fit(
      x, data[rows, 1:2], strata = NULL, offset = NULL, init = NULL, control = coxph.control(),
      weights = NULL, method = "efron", rownames = NULL, resid = FALSE
    )$coefficients)
  }
  survreg.fit(
    cbind(1, x), cbind(log(data[rows, 1]), data[rows, 2]),
    weights = NULL, offset = NULL, init = NULL, controlvals = survreg.control(), dist = "extreme"
  )$coefficients[1 + seq_len(ncol(x))]
}
run <- function() apply(replicate(1000, one(sample(nrow(data), replace = TRUE))), 1, sd)
