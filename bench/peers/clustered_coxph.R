# coxph on the remaining times, as the partlyconditional package calls it.
library(survival)
visits <- setNames(as.data.frame(data), c("id", "day", "time", "event", "age", "marker"))
run <- function() {
  fit <- coxph(Surv(time - day, event) ~ day + age + marker + cluster(id), visits)
  rbind(coef(fit), sqrt(diag(fit$var)))
}
