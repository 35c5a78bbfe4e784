package microvm

import (
	"math"
	"sync"
	"time"
)

// counterKHz measures the rate of the time-stamp counter. An emulated guest shares the counter with the host, and is
// too slow to measure the rate itself.
var counterKHz = sync.OnceValue(func() int64 {
	firstCount, firstTime := sampleCounter()
	time.Sleep(10 * time.Millisecond)
	lastCount, lastTime := sampleCounter()
	return (lastCount - firstCount) * int64(time.Millisecond) / int64(lastTime.Sub(firstTime))
})

// sampleCounter takes the reading that was least disturbed.
func sampleCounter() (count int64, at time.Time) {
	narrowest := int64(math.MaxInt64)
	for range 16 {
		before := readCounter()
		now := time.Now()
		if gap := readCounter() - before; gap < narrowest {
			narrowest, count, at = gap, before, now
		}
	}
	return count, at
}
