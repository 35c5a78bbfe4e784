package gitrepo

// cache keeps the values that were used last, in two generations. Each holds at most generationSize bytes, or else a
// single value. The zero cache is empty.
type cache[K comparable, V any] struct {
	young, old map[K]sized[V]
	youngSize  int
}

const generationSize = 2 << 20

type sized[V any] struct {
	value V
	size  int
}

func (c *cache[K, V]) get(key K) (V, bool) {
	item, isCached := c.young[key]
	if isCached {
		return item.value, true
	}
	item, isCached = c.old[key]
	if isCached {
		c.put(key, item.value, item.size)
	}
	return item.value, isCached
}

func (c *cache[K, V]) put(key K, value V, size int) {
	const overhead = 128
	if c.young == nil || c.youngSize+size+overhead > generationSize {
		c.old, c.young, c.youngSize = c.young, map[K]sized[V]{}, 0
	}
	c.young[key] = sized[V]{value, size}
	c.youngSize += size + overhead
}
