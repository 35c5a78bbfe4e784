package supervisor

// ShowDisguise is showDisguise. The command must have shown that it is being served.
func (r *Run) ShowDisguise(name string, content []byte) error {
	return r.sandbox.showDisguise(name, content)
}
