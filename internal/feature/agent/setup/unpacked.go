package setup

// carryUnpacked shows the code that the user's own agent has unpacked, so that each workspace's home needs no copy.
// Nothing is said of a folder that cannot be shown, as the agent then unpacks its own.
func (g *gatherer) carryUnpacked() {
	for _, glob := range g.profile.Unpacked {
		for _, s := range g.expand(glob) {
			place := g.fs.Resolve(s.onHost)
			if place.Mode.IsDir() && place.Barrier == "" && !g.isHostile(place) && g.refusal(place) == "" {
				g.show(s, place)
			}
		}
	}
}
