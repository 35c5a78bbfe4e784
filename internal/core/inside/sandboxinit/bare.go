package sandboxinit

// bare is link.Bare, the mode of the backend "none". It makes no walls, and only supervises the command.
type bare struct{}

func (bare) Begin(*Sandbox) error { return nil }

func (bare) Build(*Sandbox) error { return AdoptOrphans() }

func (bare) Enter(*Sandbox, *Request) error { return nil }

func (bare) EndAll(_ *Sandbox, command int) {
	ReapAll(func() { killBare(command) })
	killBare(command) // where orphans cannot be adopted, they are not init's children
}

func (bare) Lingers() bool { return false }
