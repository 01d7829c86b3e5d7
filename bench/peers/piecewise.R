# A piecewise exponential model, as a Poisson regression of each row's pieces.
starts <- c(0, 0.3, 0.6, 1, 1.5)
run <- function() {
  last <- findInterval(data[, 1], starts, left.open = TRUE)
  row <- rep(seq_len(nrow(data)), last)
  piece <- sequence(last)
  exposure <- pmin(data[row, 1], c(starts[-1], Inf)[piece]) - starts[piece]
  x <- cbind(diag(length(starts))[piece, ], data[row, -(1:2)])
  fit <- glm.fit(x, data[row, 2] * (piece == last[row]), offset = log(exposure), family = poisson())
  rbind(fit$coefficients, sqrt(diag(chol2inv(fit$R))))[, -seq_along(starts)]
}
