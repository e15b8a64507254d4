// Prints each inserted row of a binlog file up to an offset. See runScript in capture_test.go.
const ZongJi = require('zongji');

const [host, port, user, password, filename, end, stopAfter] = process.argv.slice(2);

function read(position, tableMap) {
  console.log('connect');
  const zongji = new ZongJi({ host, port, user, password });
  // It forgets this if a server has binlog_checksum and that is NONE, with or without a proxy.
  if (process.env.CHECKSUM_IS_NONE === 'true') zongji.connection.connect();
  zongji.tableMap = tableMap;
  let stopped = false;
  zongji.on('error', (error) => {
    if (!stopped) throw error;
  });
  zongji.on('binlog', (event) => {
    if (stopped) return;
    const kind = event.getEventName();
    if (kind === 'writerows') {
      const table = event.tableMap[event.tableId];
      for (const row of event.rows) {
        console.log([`${table.parentSchema}.${table.tableName}`, ...Object.values(row)].join('\t'));
      }
    }
    const done = event.nextPosition >= Number(end);
    if (done || kind === { transaction: 'xid', event: 'writerows' }[stopAfter]) {
      stopped = true;
      if (!done) zongji.on('stopped', () => read(event.nextPosition, stopAfter === 'event' ? zongji.tableMap : {}));
      zongji.stop();
    }
  });
  zongji.start({ filename, position, includeEvents: ['tablemap', 'writerows', 'xid'] });
}

read(4, {});
