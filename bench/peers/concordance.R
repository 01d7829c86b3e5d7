# Columns: time, event, risk.
library(survival)
run <- function() {
  fit <- concordancefit(Surv(data[, 1], data[, 2]), data[, 3], reverse = TRUE)
  rbind(fit$concordance, sqrt(fit$var))
}
