package policy

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// largest keeps every quantity exact in a float64 and far from int64's end.
const largest = 1 << 53

func inRange(number, least, most float64) bool {
	return number >= least && number <= most // false for NaN
}

func parseSize(_ Base, _, text string) (any, error) {
	digits := strings.ToLower(strings.TrimSpace(text))
	binary := strings.HasSuffix(digits, "ib") || strings.HasSuffix(digits, "i")
	digits = strings.TrimSuffix(strings.TrimSuffix(digits, "b"), "i")
	shift := 0
	if digits != "" {
		shift = 10 * (strings.IndexByte("kmgt", digits[len(digits)-1]) + 1)
	}
	if shift > 0 {
		digits = strings.TrimSpace(digits[:len(digits)-1])
	}
	number, err := strconv.ParseFloat(digits, 64)
	size := math.Floor(math.Ldexp(number, shift))
	if err != nil || (binary && shift == 0) || !inRange(size, 4096, largest) {
		return nil, fmt.Errorf("%q is not a size of 4k or more; write it like 512m or 4g", text)
	}
	return size, nil
}

func parseCount(_ Base, _, text string) (any, error) {
	count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || count < 1 {
		return nil, fmt.Errorf("%q is not a whole number from 1 to %d", text, math.MaxInt32)
	}
	return float64(count), nil
}

func parseCPUs(_ Base, _, text string) (any, error) {
	cpus, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !inRange(cpus, 0.01, 65536) {
		return nil, fmt.Errorf("%q is not a number of CPUs from 0.01 to 65536; write it like 2 or 0.5", text)
	}
	return cpus, nil
}

func parseDuration(_ Base, _, text string) (any, error) {
	spelled := strings.ReplaceAll(text, " ", "")
	if _, err := strconv.ParseFloat(spelled, 64); err == nil {
		spelled += "s"
	}
	duration, err := time.ParseDuration(spelled)
	if err != nil || duration <= 0 || duration > 100*365*24*time.Hour {
		return nil, fmt.Errorf("%q is not a time above zero; write it like 30s, 10m or 1h30m", text)
	}
	return float64(duration), nil
}

func parseDays(_ Base, _, text string) (any, error) {
	days, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !inRange(days, 0, 36500) {
		return nil, fmt.Errorf("%q is not a number of days from 0 to 36500", text)
	}
	return days, nil
}

// ParseSize reads a number of bytes such as "512m", as limits.memory does.
func ParseSize(text string) (int64, error) {
	value, err := parseSize(Base{}, "", text)
	return int64(Entry{value: value}.number()), err
}

// ParseDuration reads a time such as "30s", as limits.timeout does.
func ParseDuration(text string) (time.Duration, error) {
	value, err := parseDuration(Base{}, "", text)
	return time.Duration(Entry{value: value}.number()), err
}
