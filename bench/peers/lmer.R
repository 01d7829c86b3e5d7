# lme4 at its fastest, without the derivatives that it uses only to check convergence.
library(lme4)
visits <- setNames(as.data.frame(data), c("id", "day", "time", "event", "age", "marker"))
run <- function() {
  fit <- lmer(marker ~ day + (day | id), visits, control = lmerControl(calc.derivs = FALSE))
  rbind(fixef(fit), sqrt(diag(as.matrix(vcov(fit)))))
}
