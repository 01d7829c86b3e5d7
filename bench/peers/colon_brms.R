# The colon posterior from brms's Stan code, run by CmdStan. Arguments: data file, draws file.
suppressPackageStartupMessages({
  library(brms)
  library(cmdstanr)
})
args <- commandArgs(trailingOnly = TRUE)
colon <- read.csv(args[1])
colon$rx <- factor(colon$rx, 0:2)
colon$censored <- 1 - colon$status
formula <- bf(
  time | cens(censored) ~ rx + sex + age + nodes + mo(differ) + adhere + mo(extent),
  shape ~ 0 + rx
)
priors <- c(prior(normal(0, 2.5), class = b), prior(normal(0, 0.5), class = b, dpar = shape))
code <- stancode(formula, colon, weibull(), priors, backend = "cmdstanr")
data <- standata(formula, colon, weibull(), priors)
build <- system.time(model <- cmdstan_model(write_stan_file(code), quiet = TRUE))[["elapsed"]]
fit <- model$sample(
  lapply(data, identity), seed = 1, chains = 4, init = 0, refresh = 0,
  show_messages = FALSE, show_exceptions = FALSE
)
names <- c(
  "b_Intercept", "b[1]", "b[2]", "b[3]", "b[4]", "b[5]", "bsp[1]", "b[6]", "bsp[2]",
  "simo_1[1]", "simo_1[2]", "simo_2[1]", "simo_2[2]", "simo_2[3]",
  "b_shape[1]", "b_shape[2]", "b_shape[3]"
)
draws <- aperm(unclass(fit$draws())[, , names], c(3, 2, 1))
seconds <- sum(fit$time()$chains$total)
jsonlite::write_json(
  list(first = build + seconds, times = list(seconds), answer = list(draws)),
  args[2], auto_unbox = TRUE, digits = NA
)
