"""Prints each inserted row of a binlog file up to an offset. See runScript in capture_test.go."""

import sys

from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.event import XidEvent
from pymysqlreplication.row_event import WriteRowsEvent

host, port, user, password, log_file, end, stop_after = sys.argv[1:]
stop_at = {"never": None, "transaction": XidEvent, "event": WriteRowsEvent}[stop_after]
position, table_map = 4, {}

while position < int(end):
    print("connect")
    stream = BinLogStreamReader(
        {"host": host, "port": int(port), "user": user, "password": password},
        server_id=77,
        log_file=log_file,
        log_pos=position,
        resume_stream=True,
        only_events=[WriteRowsEvent, XidEvent],
    )
    if stop_after == "event":
        stream.table_map = table_map
    for event in stream:
        if isinstance(event, WriteRowsEvent):
            for row in event.rows:
                print(f"{event.schema}.{event.table}", *row["values"].values(), sep="\t")
        position, table_map = stream.log_pos, stream.table_map
        if type(event) is stop_at or position >= int(end):
            break
    else:
        sys.exit(f"the log ends at {position}")
    stream.close()
