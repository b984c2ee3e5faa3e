# Rscript pls.R FILE N P NCOMP FOLDS: prints the best time, then the RMSECV at NCOMP (or the fit's RMSE).
suppressMessages(library(pls))
args <- commandArgs(TRUE)
n <- as.integer(args[2]); p <- as.integer(args[3]); ncomp <- as.integer(args[4]); folds <- as.integer(args[5])
values <- matrix(readBin(args[1], "double", n * (p + 1)), n)
data <- data.frame(y = values[, 1], X = I(values[, -1]))
fit <- function() {
  if (folds == 0) return(plsr(y ~ X, ncomp, data = data))
  plsr(y ~ X, ncomp, data = data, validation = "CV", segments = folds, segment.type = "consecutive")
}
times <- c()
while (sum(times) < 2 && length(times) < 10) {
  start <- Sys.time()
  model <- fit()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
error <- if (folds == 0) mean(model$residuals[, 1, ncomp]^2) else model$validation$PRESS[ncomp] / n
cat(sprintf("%.17g %.17g\n", min(times), sqrt(error)))
