package protect

// inCopy adapts a decision to files that are a private copy of the host's. Tools there work as in a plain tree, and the
// host judges and reports the changes when they come back. Only what the host would refuse is refused at once.
func inCopy(d Decision) Decision {
	if d.Outcome == Hold {
		d.Outcome, d.Held, d.Part = Allow, nil, nil
	}
	d.IsProvisional, d.IsRoutine = false, true
	return d
}
