package main

// delay follows each commit to a direct client and to one behind a hop, both at once.
func delay(o options) error {
	table("From commit to arrival at 1,000 commits a second, in ms", "Hop",
		"Direct, 99th percentile", "Behind the hop, 99th percentile", "Added, median", "Added, 99th percentile")
	return withLivePrimary(func(primary *livePrimary) error {
		all, err := openPaths(primary.Addr)
		if err != nil {
			return err
		}
		defer all.close()
		for _, hop := range all[1:] {
			if err := delayOf(hop, primary, o); err != nil {
				return err
			}
		}
		last, err := openArchived(primary.Addr) // it keeps a dump open, which the others must not be charged for
		if err != nil {
			return err
		}
		defer last.close()
		return delayOf(last.path, primary, o)
	})
}

func delayOf(hop path, primary *livePrimary, o options) error {
	clients, err := primary.attach([]string{primary.Addr, hop.address}, hop.dumps)
	if err != nil {
		return err
	}
	defer detach(clients)
	var direct, behind, median, tail samples
	for range o.rounds {
		sent, arrived, err := primary.commit(o.commits(), 20, clients)
		if err != nil {
			return err
		}
		added := milliseconds(arrived[0], arrived[1])
		direct, behind = append(direct, milliseconds(sent, arrived[0]).quantile(0.99)), append(behind, milliseconds(sent, arrived[1]).quantile(0.99))
		median, tail = append(median, added.quantile(0.5)), append(tail, added.quantile(0.99))
	}
	row(hop.name, direct.spread(2), behind.spread(2), median.spread(2), tail.spread(2))
	return nil
}
