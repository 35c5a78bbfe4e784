// Package guardundo connects undo to the write guard. It gives each run that the guard serves an undo.Saver, and sets
// the timer that notes a file's final state. Start at New.
package guardundo
