#include "sdp/preload/table.hpp"

#include <algorithm>

namespace sdp::preload {

std::atomic<Owner> owners[kDescriptorsMax];  // NOLINT(*-avoid-c-arrays)
constinit thread_local bool inside = false;

namespace {

std::atomic<int> end_of_descriptors{0};

// Never destroyed: other threads and later exit handlers still make calls.
std::vector<Ref<File>>* table = nullptr;

std::vector<Ref<File>>& files() {
  if (table == nullptr) table = new std::vector<Ref<File>>;
  return *table;
}

}  // namespace

int descriptors_end() { return end_of_descriptors; }

void set_owner(int fd, Owner owner) {
  if (fd < 0 || fd >= kDescriptorsMax) return;
  owners[fd].store(owner, std::memory_order_relaxed);
  if (fd >= end_of_descriptors) end_of_descriptors = fd + 1;
}

File* find_file(int fd) { return owner_of(fd) == Owner::Tracked ? files()[fd].get() : nullptr; }

void track(int fd, File& file) {
  untrack(fd);  // It may have been closed behind our back.
  if (fd >= kDescriptorsMax) return;
  if (files().size() <= static_cast<std::size_t>(fd)) files().resize(fd + 1);
  files()[fd] = &file;
  file.descriptors.push_back(fd);
  set_owner(fd, Owner::Tracked);
}

void untrack(int fd) {
  if (find_file(fd) == nullptr) return;
  const Ref<File> file = std::move(files()[fd]);
  set_owner(fd, Owner::Program);
  if (file->descriptors.size() == 1) file->on_last_close();
  file->descriptors.erase(std::ranges::find(file->descriptors, fd));
}

void forget_files() {
  table = nullptr;
  for (int fd = 0; fd < descriptors_end(); ++fd) {
    if (owner_of(fd) == Owner::Tracked) set_owner(fd, Owner::Program);
  }
}

std::vector<Ref<File>> all_files() {
  std::vector<Ref<File>> all;
  for (int fd = 0; fd < descriptors_end(); ++fd) {
    if (File* file = find_file(fd); file != nullptr && file->fd() == fd) all.emplace_back(file);
  }
  return all;
}

}  // namespace sdp::preload
