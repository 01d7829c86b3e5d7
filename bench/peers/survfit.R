# Columns: time, event. The answer is the curve and its errors at three of its steps.
library(survival)
run <- function() {
  fit <- survfit(Surv(data[, 1], data[, 2]) ~ 1)
  at <- findInterval(c(20, 100, 300), fit$time)
  rbind(fit$surv[at], fit$surv[at] * fit$std.err[at])
}
