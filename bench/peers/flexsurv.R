# Columns: time, event, covariates.
library(flexsurv)
x <- data[, -(1:2)]
y <- Surv(data[, 1], data[, 2])
names <- c(Gamma = "gamma", GeneralizedGamma = "gengamma", Gompertz = "gompertz")
run <- function() {
  fit <- if (variant %in% names(names)) flexsurvreg(y ~ x, dist = names[[variant]]) else flexsurvspline(y ~ x, k = 2)
  own <- tail(fit$res, ncol(x))
  rbind(own[, "est"] * (if (variant == "Gamma") -1 else 1), own[, "se"])
}
