// A libnvrtc.so.12 that does nothing but have that name.
extern "C" int MockNvrtc() { return 12; }
