// Package ahead starts the init of `cordon run` as soon as the program has its arguments, so that the two processes get
// ready side by side. Only cmd/cordon may import it.
package ahead
