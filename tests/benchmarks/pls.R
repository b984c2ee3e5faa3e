# Rscript pls.R FILE N P NCOMP FOLDS R: prints the best time, then the RMSECV at NCOMP (or the fit's RMSE).
suppressMessages(library(pls))
args <- commandArgs(TRUE)
n <- as.integer(args[2]); p <- as.integer(args[3]); ncomp <- as.integer(args[4]); folds <- as.integer(args[5])
r <- as.integer(args[6])
values <- matrix(readBin(args[1], "double", n * (p + r)), n)
data <- data.frame(y = I(values[, 1:r]), X = I(values[, -(1:r)]))
fit <- function() {
  if (folds == 0) return(plsr(y ~ X, ncomp, data = data))
  plsr(y ~ X, ncomp, data = data, validation = "CV", segments = folds, segment.type = "consecutive")
}
times <- c()
while (sum(times) < 0.5 && length(times) < 10) {
  start <- Sys.time()
  model <- fit()
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
error <- if (folds == 0) sum(model$residuals[, , ncomp]^2) else sum(model$validation$PRESS[, ncomp])
cat(sprintf("%.17g %.17g\n", min(times), sqrt(error / n)))
