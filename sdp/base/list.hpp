#pragma once

#include <boost/intrusive/list.hpp>

namespace sdp {

// A list that allocates nothing, and that an element leaves when it is destroyed.
using ListHook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, ListHook T::* Hook>
class List : public boost::intrusive::list<T, boost::intrusive::member_hook<T, ListHook, Hook>,
                                           boost::intrusive::constant_time_size<false>> {
 public:
  // Appends, unless the element is queued already.
  void enqueue(T& element) {
    if (!(element.*Hook).is_linked()) this->push_back(element);
  }

  // Removes and returns the first element; null when empty.
  T* dequeue() {
    if (this->empty()) return nullptr;
    T* first = &this->front();
    this->pop_front();
    return first;
  }
};

}  // namespace sdp
