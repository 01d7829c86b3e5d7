# Writes formulas.json.
library(survival); library(splines)
x <- c(20,39,47.5,60,63,74,82,95)
p <- function(b) unname(round(predict(b,x),14)[,,drop=FALSE])
out <- list(x=x, df1=p(ns(lung$age,df=1)),df2=p(ns(lung$age,df=2)),df3=p(ns(lung$age,df=3)),df5=p(ns(lung$age,df=5)),knots=p(ns(lung$age,knots=c(50,65),Boundary.knots=c(45,80))),tied=p(suppressWarnings(ns(pmax(lung$age,60),df=4))))
f <- function(s) {m<-survreg(as.formula(s),veteran); list(formula=s,coef=unname(coef(m)),loglik=m$loglik[2])}
out$fits <- lapply(paste("Surv(time, status) ~",c("celltype*karno","celltype:karno","0 + celltype + karno","factor(trt)/karno + celltype","celltype*factor(trt)","(age + karno + diagtime)^2","ns(karno, df=3) + I(age^2 / 100 + 1) + log(diagtime)","karno + offset(age / 100)","celltype + celltype:factor(prior)", "I(age > 60 & karno < 50) + sqrt(karno)","0 + karno")),f)
jsonlite::write_json(out,"formulas.json",auto_unbox=TRUE,digits=13)
