package undo

import (
	"runtime/debug"
	"sync/atomic"
)

// manyPaths is the size from which a log or a manifest takes enough memory to be worth more garbage collection.
const manyPaths = 10_000

// SpareMemory has the garbage collector work harder. It affects the whole process, so a library must not call it.
func SpareMemory() { debug.SetGCPercent(20) }

// GCTuning says whether this package may change the garbage collector's settings.
type GCTuning int32

const (
	// LeaveGC is the default, as Cordon may be a library in somebody else's process.
	LeaveGC GCTuning = iota
	// TuneGC calls SpareMemory once a log or a manifest has very many paths.
	TuneGC
)

// gcTuning belongs to the process, as the garbage collector does.
var gcTuning atomic.Int32

// SetGCTuning is for a program that owns its process.
func SetGCTuning(tuning GCTuning) { gcTuning.Store(int32(tuning)) }

// noteSize is called with the new size each time that a log or a manifest grows.
func noteSize(paths int) {
	if paths == manyPaths && GCTuning(gcTuning.Load()) == TuneGC {
		SpareMemory()
	}
}
