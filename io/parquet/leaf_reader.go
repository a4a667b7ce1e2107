package parquet

import (
	"bytes"
	"cmp"
	"sort"
)

// leafReader reads the rows of one leaf in order, and holds one page at a time.
type leafReader struct {
	file     *file
	leaf     *leaf
	inMemory int64 // the largest payload that it may keep in memory

	group *rowGroup
	pages pageWalker
	row   int64 // the next one to begin, among those of the file

	page       page
	header     landmark // where the page's header is
	unread     int      // counts the page's entries whose levels are not yet decoded
	reps, defs []uint8  // decoded, and not yet used
	readValues valueReader

	loaded     int64 // the start of the page that payload holds
	payload    payload
	dictionary dictionary
	expanded   payload // see expandPage
	levels     pageLevels
	in         cursor
	indexes    hybridReader
	buffers    [2][1024]uint8

	replay replay
}

// landmark is a page that starts with a row. Parquet need not have an index of them, so readers note those that they meet.
type landmark struct{ row, offset, entriesLeft int64 }

// landmarks is those of the chunk of a leaf that was read last, in order.
type landmarks struct {
	group *rowGroup
	list  []landmark
}

func (r *leafReader) noteLandmark() {
	r.file.mu.Lock()
	defer r.file.mu.Unlock()
	known := &r.leaf.landmarks
	if known.group != r.group {
		*known = landmarks{group: r.group}
	}
	if len(known.list) == 0 || known.list[len(known.list)-1].row < r.header.row {
		known.list = append(known.list, r.header)
	}
}

// landmarkFor gives the last one at or before a row of a group.
func (r *leafReader) landmarkFor(g *rowGroup, row int64) landmark {
	r.file.mu.Lock()
	defer r.file.mu.Unlock()
	known := &r.leaf.landmarks
	after := sort.Search(len(known.list), func(i int) bool { return known.list[i].row > row })
	if known.group == g && after > 0 {
		return known.list[after-1]
	}
	c := &g.chunks[r.leaf.index]
	return landmark{g.first, c.start, c.entries}
}

// readAt appends some rows of a group, from row on.
func (r *leafReader) readAt(z *inflater, g *rowGroup, row, count int64, into *leafRows) error {
	for count > 0 && r.replay.has(row) {
		read, err := r.replay.read(r.leaf, row, count, into)
		if err != nil {
			return err
		}
		row += read
		count -= read
	}
	if count == 0 {
		return nil
	}
	if err := r.seek(z, g, row); err != nil {
		return err
	}
	return r.read(z, count, into)
}

// seek moves to a row of a group.
func (r *leafReader) seek(z *inflater, g *rowGroup, row int64) error {
	if g == r.group && row == r.row {
		return nil
	}
	if from := r.landmarkFor(g, row); g != r.group || row < r.row || from.row > r.row {
		r.group, r.row = g, from.row
		r.pages = r.file.walkPages(r.leaf, g)
		r.pages.offset, r.pages.left = from.offset, from.entriesLeft
		r.unread, r.reps, r.defs = 0, nil, nil
	}
	// Without lists, each entry is a row, so the headers alone say which pages to pass over.
	for r.leaf.rep == 0 && row-r.row >= int64(r.unread+len(r.defs)) {
		r.row += int64(r.unread + len(r.defs))
		r.reps, r.defs = nil, nil
		if err := r.nextPage(); err != nil {
			return err
		}
	}
	return r.read(z, row-r.row, &leafRows{values: values{limit: r.file.largestValue(), discards: true}})
}

// nextPage reads only the header of the next page.
func (r *leafReader) nextPage() (err error) {
	if r.pages.left == 0 {
		return wrongRows(r.group)
	}
	r.header = landmark{r.row, r.pages.offset, r.pages.left}
	if r.page, err = r.pages.nextData(); err != nil {
		return err
	}
	r.unread = int(r.page.entries)
	r.readValues = nil
	if r.leaf.rep == 0 {
		r.noteLandmark()
	}
	return nil
}

// decodeLevels decodes the next few levels, from the next page if need be.
func (r *leafReader) decodeLevels(z *inflater) error {
	if r.unread == 0 {
		if err := r.nextPage(); err != nil {
			return err
		}
	}
	isFirst := r.unread == int(r.page.entries)
	if isFirst {
		if err := r.openPage(z); err != nil {
			return err
		}
	}
	count := min(r.unread, len(r.buffers[0]))
	r.unread -= count
	r.reps, r.defs = r.buffers[0][:count], r.buffers[1][:count]
	if err := cmp.Or(r.levels.reps.fill(r.reps, r.leaf.rep), r.levels.defs.fill(r.defs, r.leaf.def)); err != nil {
		return err
	}
	switch {
	case isFirst && r.reps[0] == 0:
		r.noteLandmark()
	case isFirst && r.row == r.group.first:
		return errBadLevel // it continues a row that has not begun
	}
	return nil
}

func (r *leafReader) openPage(z *inflater) error {
	if r.loaded != r.page.start {
		r.loaded = 0
		if err := r.payload.load(z, r.file, &r.page, r.inMemory); err != nil {
			return err
		}
		r.loaded = r.page.start
	}
	r.payload.start(&r.in)
	return r.levels.open(r.file, r.leaf, &r.page, &r.in)
}

// read appends the next rows, which must all be in the current group. After an error, only a seek to another row may follow.
func (r *leafReader) read(z *inflater, rows int64, into *leafRows) error {
	end := r.row + rows
	for rows > 0 {
		if len(r.defs) == 0 {
			chunkEnded := r.unread == 0 && r.pages.left == 0
			// Only the next entry shows whether a list goes on.
			if r.row == end && (r.leaf.rep == 0 || chunkEnded) {
				break
			}
			if err := r.decodeLevels(z); err != nil {
				return r.page.explain(err)
			}
		}
		count := r.countEntries(end)
		if count == 0 {
			break
		}
		if err := r.use(z, count, into); err != nil {
			return r.page.explain(err)
		}
	}
	if r.row == r.group.end() && int64(r.unread+len(r.defs))+r.pages.left > 0 {
		return wrongRows(r.group)
	}
	return nil
}

// countEntries counts the decoded entries that lie before a row, and moves past the rows that they begin.
func (r *leafReader) countEntries(end int64) int {
	if r.leaf.rep == 0 {
		count := min(int64(len(r.reps)), end-r.row)
		r.row += count
		return int(count)
	}
	for count := 0; ; count++ {
		toNextRow := bytes.IndexByte(r.reps[count:], 0)
		if toNextRow < 0 {
			return len(r.reps)
		}
		count += toNextRow
		if r.row == end {
			return count
		}
		r.row++
	}
}

// use appends the next count of the decoded entries, with their values.
func (r *leafReader) use(z *inflater, count int, into *leafRows) error {
	present := bytes.Count(r.defs[:count], []byte{r.leaf.def})
	if !into.values.discards {
		into.reps = append(into.reps, r.reps[:count]...)
		into.defs = append(into.defs, r.defs[:count]...)
		into.count += present
		into.nullBytes += int64(count-present) * r.leaf.nullBytes
		if into.size() > int64(into.values.limit) {
			return errTooLarge
		}
	}
	r.reps, r.defs = r.reps[count:], r.defs[count:]
	if present == 0 {
		return nil
	}
	if r.readValues == nil {
		if err := r.openValues(z); err != nil {
			return err
		}
	}
	return r.readValues(&into.values, present)
}

func (r *leafReader) close() {
	r.payload.close()
	r.expanded.close()
	r.replay.close()
	r.dictionary.payload.close()
}
