# The corner benchmark in R. Arguments: a folder with the table and the formulas, and the jobs' names.
suppressPackageStartupMessages(library(survival))
args <- commandArgs(trailingOnly = TRUE)
about <- jsonlite::read_json(file.path(args[1], "about.json"), simplifyVector = TRUE)
file <- file.path(args[1], "table.bin")
d <- as.data.frame(matrix(readBin(file, "double", file.size(file) / 8), ncol = length(about$columns)))
names(d) <- about$columns
new <- head(d, about$new_rows)
x <- as.matrix(d[grep("^x", names(d))])
times <- about$times

fitters <- list(cox = "coxph", weibull = "survreg", km = "survfit", logrank = "survdiff")
fitter <- function(name) {
  if (name == "km, clusters") { # survfit takes a cluster() term for a further grouping.
    return(function(...) survfit(Surv(time, event) ~ arm, d, cluster = site))
  }
  call <- call(fitters[[sub(",.*", "", name)]], as.formula(about$formulas[[name]]), quote(d))
  function(...) eval(call, globalenv())
}
errors <- function(fit) sqrt(diag(fit$var))
readers <- list(
  cox = errors, weibull = function(fit) head(errors(fit)[-1], -1),
  km = function(fit) fit$surv * fit$n.event, logrank = function(test) test$chisq
)
job <- function(make, call, read = identity) list(make = make, call = call, read = read)
none <- function() NULL
cox <- fitter("cox")
km <- fitter("km")
strata_fit <- fitter("cox, many strata")
groups <- fitter("km, many groups")
statistics <- function(test) test$table[, "chisq"]

jobs <- sapply(names(about$formulas), simplify = FALSE, function(name) {
  job(none, fitter(name), readers[[sub(",.*", "", name)]])
})
jobs <- c(jobs, list(
  "cox, arrays" = job(none, function(f) {
    coxph.fit(x, cbind(d$time, d$event), NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, FALSE)
  }, errors),
  "cox, whole summary" = job(none, cox, function(f) {
    2 * diff(f$loglik) + f$wald.test + f$score + f$concordance[["concordance"]]
  }),
  "cox, baseline" = job(cox, function(f) basehaz(f, centered = FALSE), function(b) {
    b$hazard[findInterval(times, b$time)]
  }),
  "cox, with deviance residuals" = job(none, function(f) residuals(cox(), "deviance")),
  "cox, score residuals" = job(cox, function(f) residuals(f, "score")),
  "cox, dfbeta" = job(cox, function(f) residuals(f, "dfbeta")),
  "cox, Schoenfeld residuals" = job(cox, function(f) residuals(f, "schoenfeld")),
  "cox, proportional hazards" = job(cox, cox.zph, statistics),
  "cox, proportional hazards figure" = job(cox, function(f) {
    png(tempfile())
    plot(cox.zph(f)[1])
    dev.off()
    NA
  }),
  "cox, survival of new rows" = job(cox, function(f) summary(survfit(f, new), times)$std.err),
  "cox, medians of new rows" = job(cox, function(f) quantile(survfit(f, new), 0.5)$quantile),
  "cox, rmst of new rows" = job(cox, function(f) {
    summary(survfit(f, new), times, rmean = 200)$table[, "rmean"]
  }),
  "cox, many strata, dfbeta" = job(strata_fit, function(f) residuals(f, "dfbeta")),
  "cox, many strata, proportional hazards" = job(strata_fit, cox.zph, statistics),
  "weibull, medians of all rows" = job(fitter("weibull"), function(f) {
    predict(f, d, type = "quantile", p = 0.5, se.fit = TRUE)$fit
  }),
  "weibull, deviance residuals" = job(fitter("weibull"), function(f) residuals(f, "deviance"), function(r) NA),
  "km, survival" = job(none, function(f) summary(km(), times)$std.err),
  "km, medians" = job(none, function(f) quantile(km(), 0.5)$quantile),
  "km, rmst" = job(none, function(f) summary(km(), times, rmean = 200)$table[, "se(rmean)"]),
  "km, many groups, medians" = job(none, function(f) quantile(groups(), 0.5)$quantile),
  "km, many groups, rmst" = job(none, function(f) summary(groups(), 20, rmean = 20)$table[, "se(rmean)"]),
  "km, figure" = job(none, function(f) {
    png(tempfile())
    plot(km(), conf.int = TRUE)
    dev.off()
    NA
  })
))

say <- function(...) {
  cat(jsonlite::toJSON(list(...), auto_unbox = TRUE, digits = NA, na = "null"), "\n")
  flush(stdout())
}
made <- list(make = NULL)
for (name in intersect(args[-1], names(jobs))) {
  say(start = name)
  own <- jobs[[name]]
  if (!identical(own$make, made$make)) made <- list(make = own$make, fit = own$make())
  seconds <- c()
  while (length(seconds) < about$most_runs && sum(seconds) < about$seconds) {
    begun <- Sys.time()
    result <- own$call(made$fit)
    seconds <- c(seconds, as.numeric(Sys.time() - begun, units = "secs"))
  }
  answer <- unlist(own$read(result))
  say(
    name = name, first = seconds[1], later = if (length(seconds) > 1) median(seconds[-1]) else seconds,
    answer = if (all(is.na(answer))) NA else sum(abs(answer[is.finite(answer)]))
  )
}
