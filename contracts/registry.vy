# pragma version 0.4.3
# pragma evm-version cancun
# pragma optimize gas
"""
@title Audit registry, version 1
@license Apache-2.0
@notice Anyone may commit to a series of audits, record an audit's CID, retract their own record
        and announce a gateway. There is no owner, and repeating a call changes nothing.
@dev Ids start at 1, and 0 means none. A CID is a codec and a sha2-256 digest. Paged views return
     the number of the block that they read, so that a reader can tell a lagging provider.
"""

PAGE: constant(uint256) = 256
MAX_BATCH: constant(uint256) = 100
MAX_URL: constant(uint256) = 256
RAW: constant(uint8) = 85
DAG_PB: constant(uint8) = 112
LAST_VERDICT: constant(uint8) = 3
ID_MASK: constant(uint256) = 2**40 - 1

# Vyper gives every field a slot of its own, so small ones are packed here. Bit offsets in a stamp:
TIME: constant(uint256) = 160
BLOCK: constant(uint256) = 200
CODEC: constant(uint256) = 248

# Each record links back to the one before it in every list that holds it. A list is named by the
# offset of that link in the record's details, or, from 256 up, in its answer links.
SUBJECT_LIST: constant(uint256) = 40
AUDITOR_SUBJECT_LIST: constant(uint256) = 80
AUDITOR_LIST: constant(uint256) = 120
ANSWER_LIST: constant(uint256) = 256
AUDITOR_ANSWER_LIST: constant(uint256) = 296

# The other offsets in the details, whose lowest bits are the record's id.
SERIES: constant(uint256) = 160
NUMBER: constant(uint256) = 200
VERDICT: constant(uint256) = 232
ANSWERS_CODEC: constant(uint256) = 240
RETRACTED: constant(uint256) = 248


struct Entry:
    codec: uint8
    digest: bytes32
    subject: bytes32
    verdict: uint8
    series: uint40
    number: uint32
    answers_codec: uint8
    answers_digest: bytes32


struct Record:
    id: uint256
    # The next older record of the list being read.
    previous: uint256
    auditor: address
    block_number: uint256
    time: uint256
    retracted: bool
    entry: Entry
    gateway: Bytes[MAX_URL]


struct Series:
    id: uint256
    # The same auditor's next older series.
    previous: uint256
    auditor: address
    block_number: uint256
    time: uint256
    commitment: bytes32
    size: uint256


struct StoredRecord:
    stamp: uint256
    digest: bytes32
    subject: bytes32
    answers_digest: bytes32
    answer_links: uint256


struct StoredSeries:
    stamp: uint256
    commitment: bytes32
    size_and_previous: uint256


record_count: public(uint256)
series_count: public(uint256)
retraction_count: public(uint256)
gateway: public(HashMap[address, Bytes[MAX_URL]])

records: HashMap[uint256, StoredRecord]
# Keyed by auditor and CID, so that the slot which refuses a repeat also carries data.
details: HashMap[address, HashMap[bytes32, uint256]]
heads: HashMap[bytes32, uint256]
retractions: HashMap[uint256, uint256]
series: HashMap[uint256, StoredSeries]
series_ids: HashMap[address, HashMap[bytes32, uint256]]
newest_series: HashMap[address, uint256]


event Committed:
    auditor: indexed(address)
    id: uint256


event Recorded:
    auditor: indexed(address)
    subject: indexed(bytes32)
    id: uint256


event Retracted:
    auditor: indexed(address)
    id: uint256


event Announced:
    auditor: indexed(address)


@external
def commit(commitment: bytes32, size: uint32):
    """
    @notice Open a series, unless the sender has made this commitment before.
    @param commitment A hash that fixes the series' plan and nonces.
    @param size How many audits it holds, numbered from 0.
    """
    assert size > 0, "registry: empty series"
    if self.series_ids[msg.sender][commitment] != 0:
        return
    id: uint256 = self.series_count + 1
    assert id <= ID_MASK, "registry: full"
    self.series_count = id
    self.series_ids[msg.sender][commitment] = id
    self.series[id] = StoredSeries(
        stamp=self._stamp(),
        commitment=commitment,
        size_and_previous=(convert(size, uint256) << 40) | self.newest_series[msg.sender],
    )
    self.newest_series[msg.sender] = id
    log Committed(auditor=msg.sender, id=id)


@external
def record(entries: DynArray[Entry, MAX_BATCH]):
    """
    @notice Record audits, passing over any CID that the sender has recorded before.
    @param entries Verdicts are 0 (a companion report), 1 SAME, 2 DIFF and 3 UNDETERMINED.
    """
    for entry: Entry in entries:
        cid: bytes32 = self._cid(entry.codec, entry.digest)
        if self.details[msg.sender][cid] == 0:
            self._check(entry)
            self._append(entry, cid)


@external
def retract(codec: uint8, digest: bytes32):
    """
    @notice Mark the sender's record of a CID as withdrawn, for good. It stays in every list.
    """
    cid: bytes32 = self._cid(codec, digest)
    details: uint256 = self.details[msg.sender][cid]
    assert details != 0, "registry: no such record of yours"
    if details >> RETRACTED == 0:
        self.details[msg.sender][cid] = details | (1 << RETRACTED)
        self.retraction_count += 1
        self.retractions[self.retraction_count] = details & ID_MASK
        log Retracted(auditor=msg.sender, id=details & ID_MASK)


@external
def announce(url: Bytes[MAX_URL]):
    """
    @notice Say where the sender's evidence is served. An empty URL withdraws the announcement.
    """
    self.gateway[msg.sender] = url
    log Announced(auditor=msg.sender)


@external
@view
def find_records(
    auditor: address, cids: DynArray[bytes32, PAGE]
) -> (uint256, DynArray[Record, PAGE]):
    """
    @notice The auditor's records of those CIDs that it has recorded.
    @param cids For each CID, keccak256 of its codec byte and digest.
    """
    page: DynArray[Record, PAGE] = []
    for cid: bytes32 in cids:
        id: uint256 = self.details[auditor][cid] & ID_MASK
        if id != 0:
            page.append(self._read(id, AUDITOR_LIST))
    return block.number, page


@external
@view
def by_subject(
    subject: bytes32, auditors: DynArray[address, PAGE], start: uint256, limit: uint256
) -> (uint256, DynArray[Record, PAGE]):
    """
    @notice Records of a subject, newest first: everyone's, or those of each auditor named.
    @param start 0, or the `previous` of the last record read from one list.
    @param limit The most records from each list; at most 256 in all.
    """
    list: uint256 = SUBJECT_LIST if len(auditors) == 0 else AUDITOR_SUBJECT_LIST
    return block.number, self._walk(list, subject, auditors, start, limit)


@external
@view
def answering(
    cid: bytes32, auditors: DynArray[address, PAGE], start: uint256, limit: uint256
) -> (uint256, DynArray[Record, PAGE]):
    """
    @notice Records that answer a CID, named as in `find_records` and paged as in `by_subject`.
    """
    list: uint256 = ANSWER_LIST if len(auditors) == 0 else AUDITOR_ANSWER_LIST
    return block.number, self._walk(list, cid, auditors, start, limit)


@external
@view
def by_auditor(
    auditor: address, start: uint256, limit: uint256
) -> (uint256, DynArray[Record, PAGE]):
    """
    @notice One auditor's records, paged as in `by_subject`.
    """
    return block.number, self._walk(AUDITOR_LIST, empty(bytes32), [auditor], start, limit)


@external
@view
def records_after(seen: uint256, limit: uint256) -> (uint256, DynArray[Record, PAGE]):
    """
    @notice All records but the first `seen`, oldest first.
    """
    page: DynArray[Record, PAGE] = []
    for step: uint256 in range(limit, bound=PAGE):
        if seen + step >= self.record_count:
            break
        page.append(self._read(seen + step + 1, AUDITOR_LIST))
    return block.number, page


@external
@view
def retractions_after(seen: uint256, limit: uint256) -> (uint256, DynArray[Record, PAGE]):
    """
    @notice Retracted records but the first `seen`, in the order of their retraction.
    """
    page: DynArray[Record, PAGE] = []
    for step: uint256 in range(limit, bound=PAGE):
        if seen + step >= self.retraction_count:
            break
        page.append(self._read(self.retractions[seen + step + 1], AUDITOR_LIST))
    return block.number, page


@external
@view
def find_series(auditor: address, commitment: bytes32) -> (uint256, DynArray[Series, PAGE]):
    """
    @notice The auditor's series with this commitment, if there is one.
    """
    return block.number, self._walk_series(self.series_ids[auditor][commitment], 1)


@external
@view
def series_by_id(id: uint256) -> (uint256, DynArray[Series, PAGE]):
    """
    @notice The series with this id, if there is one.
    """
    return block.number, self._walk_series(id, 1)


@external
@view
def series_by_auditor(
    auditor: address, start: uint256, limit: uint256
) -> (uint256, DynArray[Series, PAGE]):
    """
    @notice One auditor's series, paged as in `by_subject`.
    """
    id: uint256 = start if start != 0 else self.newest_series[auditor]
    return block.number, self._walk_series(id, limit)


@internal
@view
def _check(entry: Entry):
    assert entry.codec in [RAW, DAG_PB], "registry: unknown codec"
    assert entry.verdict <= LAST_VERDICT, "registry: unknown verdict"
    if entry.answers_codec == 0:
        assert entry.answers_digest == empty(bytes32), "registry: unknown codec"
    else:
        assert entry.answers_codec in [RAW, DAG_PB], "registry: unknown codec"
    if entry.series == 0:
        assert entry.number == 0, "registry: number outside the series"
    else:
        id: uint256 = convert(entry.series, uint256)
        assert self._auditor(self.series[id].stamp) == msg.sender, "registry: not your series"
        size: uint256 = self.series[id].size_and_previous >> 40
        assert convert(entry.number, uint256) < size, "registry: number outside the series"


@internal
def _append(entry: Entry, cid: bytes32):
    id: uint256 = self.record_count + 1
    assert id <= ID_MASK, "registry: full"
    self.record_count = id
    self.records[id].stamp = self._stamp() | (convert(entry.codec, uint256) << CODEC)
    self.records[id].digest = entry.digest
    self.records[id].subject = entry.subject
    details: uint256 = (
        id
        | (convert(entry.series, uint256) << SERIES)
        | (convert(entry.number, uint256) << NUMBER)
        | (convert(entry.verdict, uint256) << VERDICT)
        | (convert(entry.answers_codec, uint256) << ANSWERS_CODEC)
    )
    details |= self._link(SUBJECT_LIST, empty(address), entry.subject, id)
    details |= self._link(AUDITOR_SUBJECT_LIST, msg.sender, entry.subject, id)
    details |= self._link(AUDITOR_LIST, msg.sender, empty(bytes32), id)
    self.details[msg.sender][cid] = details
    if entry.answers_codec != 0:
        answered: bytes32 = self._cid(entry.answers_codec, entry.answers_digest)
        links: uint256 = self._link(ANSWER_LIST, empty(address), answered, id)
        links |= self._link(AUDITOR_ANSWER_LIST, msg.sender, answered, id)
        self.records[id].answers_digest = entry.answers_digest
        self.records[id].answer_links = links
    log Recorded(auditor=msg.sender, subject=entry.subject, id=id)


@internal
def _link(list: uint256, auditor: address, topic: bytes32, id: uint256) -> uint256:
    """
    @dev Put a record at the head of a list, and return its back-link, shifted into place.
    """
    key: bytes32 = keccak256(abi_encode(list, auditor, topic))
    previous: uint256 = self.heads[key]
    self.heads[key] = id
    return previous << (list % 256)


@internal
@view
def _walk(
    list: uint256, topic: bytes32, named: DynArray[address, PAGE], start: uint256, limit: uint256
) -> DynArray[Record, PAGE]:
    auditors: DynArray[address, PAGE] = named
    if len(auditors) == 0:
        auditors.append(empty(address))
    assert limit * len(auditors) <= PAGE, "registry: page too long"
    assert start == 0 or len(auditors) == 1, "registry: one start for several lists"
    page: DynArray[Record, PAGE] = []
    for auditor: address in auditors:
        id: uint256 = start
        if id == 0:
            id = self.heads[keccak256(abi_encode(list, auditor, topic))]
        for _: uint256 in range(limit, bound=PAGE):
            if id == 0 or id > self.record_count:
                break
            found: Record = self._read(id, list)
            page.append(found)
            id = found.previous
    return page


@internal
@view
def _read(id: uint256, list: uint256) -> Record:
    stamp: uint256 = self.records[id].stamp
    auditor: address = self._auditor(stamp)
    codec: uint8 = convert(stamp >> CODEC, uint8)
    digest: bytes32 = self.records[id].digest
    details: uint256 = self.details[auditor][self._cid(codec, digest)]
    links: uint256 = details if list < ANSWER_LIST else self.records[id].answer_links
    answers_codec: uint8 = convert((details >> ANSWERS_CODEC) & 255, uint8)
    return Record(
        id=id,
        previous=(links >> (list % 256)) & ID_MASK,
        auditor=auditor,
        block_number=(stamp >> BLOCK) % 2**48,
        time=(stamp >> TIME) % 2**40,
        retracted=details >> RETRACTED != 0,
        entry=Entry(
            codec=codec,
            digest=digest,
            subject=self.records[id].subject,
            verdict=convert((details >> VERDICT) & 255, uint8),
            series=convert((details >> SERIES) & ID_MASK, uint40),
            number=convert((details >> NUMBER) % 2**32, uint32),
            answers_codec=answers_codec,
            answers_digest=self.records[id].answers_digest if answers_codec != 0 else empty(bytes32),
        ),
        gateway=self.gateway[auditor],
    )


@internal
@view
def _walk_series(start: uint256, limit: uint256) -> DynArray[Series, PAGE]:
    page: DynArray[Series, PAGE] = []
    id: uint256 = start
    for _: uint256 in range(limit, bound=PAGE):
        if id == 0 or id > self.series_count:
            break
        stored: StoredSeries = self.series[id]
        page.append(
            Series(
                id=id,
                previous=stored.size_and_previous & ID_MASK,
                auditor=self._auditor(stored.stamp),
                block_number=stored.stamp >> BLOCK,
                time=(stored.stamp >> TIME) % 2**40,
                commitment=stored.commitment,
                size=stored.size_and_previous >> 40,
            )
        )
        id = stored.size_and_previous & ID_MASK
    return page


@internal
@view
def _stamp() -> uint256:
    return convert(msg.sender, uint256) | (block.timestamp << TIME) | (block.number << BLOCK)


@internal
@pure
def _auditor(stamp: uint256) -> address:
    return convert(stamp % 2**160, address)


@internal
@pure
def _cid(codec: uint8, digest: bytes32) -> bytes32:
    return keccak256(concat(convert(codec, bytes1), digest))
