package kafka

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps by which ListOffsets is asked for the ends of a log.
const (
	logStart = -2
	logEnd   = -1
)

const readCommitted = 1

// locate returns the partitions of some topics, in order, with their leaders.
func (s *source) locate(ctx context.Context, topics []string) ([]*partition, error) {
	ctx, cancel := context.WithTimeout(ctx, s.retry.Timeout())
	defer cancel()
	described, err := describe(ctx, s.client, topics, false)
	var all []*partition
	for _, topic := range described {
		slices.SortFunc(topic.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		for i, meta := range topic.Partitions {
			p := &partition{place: place{*topic.Topic, int32(i)}, leader: meta.Leader, leaderEpoch: meta.LeaderEpoch}
			if meta.Partition != p.number || meta.Leader < 0 {
				return nil, fmt.Errorf("%v: %w", p, kerr.LeaderNotAvailable)
			}
			if topic.TopicID != [16]byte{} {
				p.topicID = topic.TopicID[:]
			}
			all = append(all, p)
		}
	}
	return all, err
}

// listOffsets asks each partition's leader for the offset at a timestamp. The
// end of a log is its last stable offset: where the first open transaction begins.
func (s *source) listOffsets(ctx context.Context, partitions []*partition, timestamp int64) (map[place]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, s.retry.Timeout())
	defer cancel()
	requests := map[int32]*kmsg.ListOffsetsRequest{}
	for _, p := range partitions {
		req := requests[p.leader]
		if req == nil {
			req = kmsg.NewPtrListOffsetsRequest()
			req.IsolationLevel, requests[p.leader] = readCommitted, req
		}
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic})
		}
		asked, topic := kmsg.NewListOffsetsRequestTopicPartition(), &req.Topics[len(req.Topics)-1]
		asked.Partition, asked.CurrentLeaderEpoch, asked.Timestamp = p.number, p.leaderEpoch, timestamp
		topic.Partitions = append(topic.Partitions, asked)
	}
	offsets := make(map[place]int64, len(partitions))
	for leader, req := range requests {
		resp, err := req.RequestWith(ctx, s.client.Broker(int(leader)))
		if err != nil {
			return nil, err
		}
		for _, topic := range resp.Topics {
			for _, answer := range topic.Partitions {
				at := place{topic.Topic, answer.Partition}
				if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
					return nil, fmt.Errorf("%v: %w", at, err)
				}
				offsets[at] = answer.Offset
			}
		}
	}
	if len(offsets) != len(partitions) {
		return nil, fmt.Errorf("the brokers listed %d of %d partitions", len(offsets), len(partitions))
	}
	return offsets, nil
}

// survey brings the partitions, their leaders and their ends up to date. After an
// error nothing has changed.
func (s *source) survey(ctx context.Context) error {
	found, err := s.locate(ctx, s.cfg.Topics)
	if err != nil {
		return err
	}
	ends, err := s.listOffsets(ctx, found, logEnd)
	if err != nil {
		return err
	}
	known, fresh := s.known(), []*partition(nil)
	for _, p := range found {
		p.end = ends[p.place]
		if isFresh, err := s.carryOver(p, known); err != nil {
			return err
		} else if isFresh {
			fresh = append(fresh, p)
		}
	}
	for at, old := range known {
		// A broker may lag behind the others, but a topic never shrinks.
		if _, listed := ends[at]; !listed && !isRecreated(old, findPartition(found, place{at.topic, 0})) {
			return fmt.Errorf("%v is not listed: %w", at, kerr.UnknownTopicOrPartition)
		}
	}
	if err := s.begin(ctx, fresh); err != nil {
		return err
	}
	s.partitions = found
	return nil
}

func findPartition(partitions []*partition, at place) *partition {
	if i := slices.IndexFunc(partitions, func(p *partition) bool { return p.place == at }); i >= 0 {
		return partitions[i]
	}
	return nil
}

// known returns where the job stands: as last surveyed, or else as stored.
func (s *source) known() map[place]*partition {
	known := make(map[place]*partition, len(s.partitions))
	for _, p := range s.partitions {
		known[p.place] = p
	}
	for _, topic := range s.cfg.Topics {
		if stored := s.position[topic]; stored != nil && s.partitions == nil {
			for i, next := range stored.Next {
				at := place{topic, int32(i)}
				known[at] = &partition{place: at, topicID: stored.ID, cursor: cursor{next: next, fetched: next}}
			}
		}
	}
	return known
}

func isRecreated(old, now *partition) bool {
	return now != nil && old.topicID != nil && now.topicID != nil && !bytes.Equal(old.topicID, now.topicID)
}

// carryOver gives p its cursor, or reports that its topic is new to the job. A
// new partition of a known topic is read from offset 0.
func (s *source) carryOver(p *partition, known map[place]*partition) (fresh bool, err error) {
	old, first := known[p.place], known[place{p.topic, 0}]
	if s.cfg.StopAtEnd && s.partitions != nil {
		if old == nil {
			p.end = 0 // for the next run
			return false, nil
		}
		p.end = min(p.end, old.end)
	}
	switch {
	case old == nil:
		return first == nil, nil
	case isRecreated(old, p):
		p.taken = old.taken
		return false, s.ranges.Lost(fmt.Errorf("%v was at offset %d, and the topic has been deleted and created again", p, old.next))
	}
	if p.cursor = old.cursor; p.end >= p.next {
		return false, nil
	}
	p.cursor = cursor{next: p.end, fetched: p.end, taken: old.taken}
	return false, s.ranges.Lost(fmt.Errorf("%v was at offset %d, and has been cut back to %d", p, old.next, p.end))
}

// begin puts the partitions of new topics where the settings say.
func (s *source) begin(ctx context.Context, fresh []*partition) error {
	timestamp := int64(logStart)
	if s.cfg.StartAtEnd {
		timestamp = logEnd
	} else if !s.cfg.StartAt.IsZero() {
		timestamp = max(0, s.cfg.StartAt.UnixMilli())
	}
	starts, err := s.listOffsets(ctx, fresh, timestamp)
	for _, p := range fresh {
		if p.next = starts[p.place]; p.next < 0 || p.next > p.end { // nothing there is so late
			p.next = p.end
		}
		p.fetched = p.next
	}
	return err
}

// findCompacted notes the topics whose ranges the broker may thin out at any time.
func (s *source) findCompacted(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.retry.Timeout())
	defer cancel()
	const policy = "cleanup.policy"
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range s.cfg.Topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policy},
		})
	}
	s.compacted = map[string]bool{}
	resp, err := req.RequestWith(ctx, s.client)
	if err == nil {
		for _, topic := range resp.Resources {
			if topic.ErrorCode != 0 {
				err = kerr.ErrorForCode(topic.ErrorCode)
			}
			s.compacted[topic.ResourceName] = slices.ContainsFunc(topic.Configs, func(c kmsg.DescribeConfigsResponseResourceConfig) bool {
				return c.Name == policy && c.Value != nil && strings.Contains(*c.Value, "compact")
			})
		}
	}
	if err != nil {
		s.retry.Logger.Warn("could not learn whether the topics are compacted; if one is, recovery may find records gone", "error", err)
	}
}
