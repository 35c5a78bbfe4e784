// Package guardrules connects the command rules to the write guard, which asks them about each exec.
package guardrules
