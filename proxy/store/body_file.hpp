// Moves a body's segments to its file, and says which of them can be read back with no wait.
//
// Bytes reach a client only if they were written in this run, or have matched their checksum since the file
// was last changed by anyone else. So the index may name an extent that a power cut has lost.
//
// A first pass over a large body goes past the page cache, whose fresh pages would cost more than all else:
// the segments stay in their blocks while a reader is about to come to them. What is read again goes to the
// page cache.
#pragma once

#include "proxy/store/cursor.hpp"

namespace proxy::store {

class DiskTier;

class BodyFile : Pinned {
 public:
  // Gives the body a file, which takes the segments that it has so far.
  static void attach(Body& body, DiskTier& tier, disk::ObjectId id);
  ~BodyFile();

  // Starts writing what a body had in memory. Once the index knows of it.
  void write_kept();
  // Starts writing a segment that its filler has finished.
  void write(std::uint64_t first, const Piece& piece);
  // For a thread of the disk: adds a segment, and writes it before it returns.
  void add_and_write(Segment segment);
  // The body is whole, and its length may not be on record yet.
  void on_filled();
  // Whether the record may give the length. A body that cannot be resumed is of use only if all of it lasts.
  [[nodiscard]] bool may_record_length() const { return body_.is_resumable() || synced_; }
  void note_synced() { synced_ = true; }
  // Something has been at the file, so each extent must be checked again.
  void distrust(std::uint64_t first = 0, std::uint64_t count = kNoEnd);
  bool is_in_use();

  // These need the body's lock.
  Cursor::View look(Segment& segment, std::uint64_t position, std::uint64_t end, bool is_fast);
  // A reader has come to a segment that is in memory.
  void on_reached(const Segment& segment, std::uint64_t end);
  void drop_unwanted_pieces();
  void rest();

 private:
  BodyFile(Body& body, DiskTier& tier) : body_(body), tier_(tier) {}

  // With the lock.
  void start_write(Segment& segment);
  void start_check(Segment& segment, bool is_awaited);
  [[nodiscard]] bool is_bulk() const;
  [[nodiscard]] bool is_wanted_soon(const Segment& segment) const;
  [[nodiscard]] bool is_wanted_within(const Segment& segment, std::uint64_t reach) const;
  void keep_piece(Segment& segment, std::shared_ptr<Piece> piece);
  void read_ahead(std::uint64_t first, std::uint64_t reader_at, std::uint64_t end);
  void note_written(const disk::File::Stamp& stamp, std::uint64_t end);
  // On the disk's threads.
  std::shared_ptr<disk::File> open();
  void run_write(const Segment& segment);
  void run_check(const disk::Extent& extent, bool by_page_cache);
  bool check(const disk::Extent& extent, bool by_page_cache, std::shared_ptr<Piece>& loaded);
  // With no place, its bytes are lost.
  void end_check(const disk::Extent& extent, std::optional<Segment::Place> place,
                 std::shared_ptr<Piece> loaded = nullptr);
  void run_seal();

  Body& body_;
  DiskTier& tier_;
  std::mutex opening_;
  // The rest is under the body's lock.
  std::shared_ptr<disk::File> held_;  // While the body is in use, so that a purge cuts off nobody.
  std::weak_ptr<disk::File> open_;
  std::optional<disk::File::Stamp> stamp_;
  std::vector<std::uint64_t> with_pieces_;  // Segments that are in the file, and in a block too.
  std::uint64_t read_ahead_bytes_ = 0;
  std::uint64_t written_end_ = 0;
  std::size_t writes_ = 0;
  bool awaits_seal_ = false;
  std::atomic<bool> synced_{false};
};

}  // namespace proxy::store
