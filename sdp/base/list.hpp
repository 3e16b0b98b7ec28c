// A list that allocates nothing, and that an element leaves when it is destroyed. It is our own so that the
// client library builds with a compiler alone.
#pragma once

#include <bit>
#include <cstddef>
#include <iterator>
#include <utility>

namespace sdp {

// The member by which an element is in one list. A copy is in none.
class ListHook {
 public:
  ListHook() = default;
  ListHook(const ListHook& /*other*/) noexcept {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): nothing is assigned.
  ListHook& operator=(const ListHook& /*other*/) noexcept { return *this; }
  ~ListHook() { unlink(); }

  [[nodiscard]] bool is_linked() const { return next_ != nullptr; }
  void unlink() {
    if (!is_linked()) return;
    next_->previous_ = previous_;
    previous_->next_ = next_;
    next_ = previous_ = nullptr;
  }

 private:
  template <class T, ListHook T::* Hook>
  friend class List;

  void link_before(ListHook& other) {
    next_ = &other;
    previous_ = other.previous_;
    previous_->next_ = other.previous_ = this;
  }

  ListHook* next_ = nullptr;
  ListHook* previous_ = nullptr;
};

template <class T, ListHook T::* Hook>
class List {
  template <class Element>
  class Iterator {
   public:
    // NOLINTBEGIN(readability-identifier-naming)
    using iterator_category = std::bidirectional_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = Element*;
    using reference = Element&;
    // NOLINTEND(readability-identifier-naming)

    Iterator() = default;
    explicit Iterator(ListHook* at) : at_(at) {}

    // On Linux, a pointer to a data member is that member's offset.
    Element* operator->() const {
      return reinterpret_cast<Element*>(reinterpret_cast<char*>(at_) - std::bit_cast<std::ptrdiff_t>(Hook));
    }
    Element& operator*() const { return *operator->(); }
    Iterator& operator++() { return *this = Iterator(at_->next_); }
    Iterator& operator--() { return *this = Iterator(at_->previous_); }
    Iterator operator++(int) { return std::exchange(*this, Iterator(at_->next_)); }
    Iterator operator--(int) { return std::exchange(*this, Iterator(at_->previous_)); }
    bool operator==(const Iterator&) const = default;

   private:
    friend List;
    ListHook* at_ = nullptr;
  };

 public:
  List() { ends_.next_ = ends_.previous_ = &ends_; }
  List(List&& other) noexcept : List() { take_all(other); }
  List& operator=(List&& other) noexcept {
    swap(other);
    return *this;
  }
  ~List() { clear(); }

  Iterator<T> begin() { return Iterator<T>(ends_.next_); }
  Iterator<T> end() { return Iterator<T>(&ends_); }
  [[nodiscard]] Iterator<const T> begin() const { return Iterator<const T>(ends_.next_); }
  [[nodiscard]] Iterator<const T> end() const { return Iterator<const T>(const_cast<ListHook*>(&ends_)); }
  [[nodiscard]] bool empty() const { return ends_.next_ == &ends_; }
  // Walks the list.
  [[nodiscard]] std::size_t size() const { return std::distance(begin(), end()); }
  T& front() { return *begin(); }
  T& back() { return *--end(); }
  [[nodiscard]] const T& front() const { return *begin(); }
  [[nodiscard]] const T& back() const { return *--end(); }

  // The element must be in no list.
  void push_back(T& element) { (element.*Hook).link_before(ends_); }
  void push_front(T& element) { (element.*Hook).link_before(*ends_.next_); }
  void insert(Iterator<T> before, T& element) { (element.*Hook).link_before(*before.at_); }
  // Moves all of `other` into this list.
  void splice(Iterator<T> before, List& other) {
    while (T* element = other.dequeue()) insert(before, *element);
  }
  void pop_front() { ends_.next_->unlink(); }
  void pop_back() { ends_.previous_->unlink(); }
  void clear() {
    while (!empty()) pop_front();
  }
  void swap(List& other) noexcept {
    List held;
    held.take_all(other);
    other.take_all(*this);
    take_all(held);
  }

  // Appends, unless the element is queued already.
  void enqueue(T& element) {
    if (!(element.*Hook).is_linked()) push_back(element);
  }

  // Removes and returns the first element; null when empty.
  T* dequeue() {
    if (empty()) return nullptr;
    T* first = &front();
    pop_front();
    return first;
  }

 private:
  // This list must be empty.
  void take_all(List& other) {
    if (other.empty()) return;
    ends_.link_before(other.ends_);
    other.ends_.unlink();
    other.ends_.next_ = other.ends_.previous_ = &other.ends_;
  }

  ListHook ends_;  // Before the first element and after the last.
};

}  // namespace sdp
